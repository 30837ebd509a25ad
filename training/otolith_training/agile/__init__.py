"""Agile detectors: from one example of a sound to a served model."""
