"""Bundles, ONNX sessions and the Classifier."""

from typing import Literal, get_args

Device = Literal["auto", "cpu", "cuda"]
DEVICES = get_args(Device)
