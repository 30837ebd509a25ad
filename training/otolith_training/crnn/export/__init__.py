"""From a trained network to fast ONNX graphs that are checked against it."""

from otolith_training.crnn.export.exporter import Exported, export_network
from otolith_training.crnn.export.plain import plain_onnx

__all__ = ["Exported", "export_network", "plain_onnx"]
