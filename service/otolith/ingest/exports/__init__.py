"""A store's detections in the formats of other programs."""
