"""Bundles, ONNX sessions and the Classifier."""
