"""Otolith tells marine scientists what is in their hydrophone recordings."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from otolith.errors import OtolithError

if TYPE_CHECKING:
    from otolith.inference.classifier import Classifier
    from otolith.inference.results import Classification, Segment

__all__ = ["Classification", "Classifier", "OtolithError", "Segment"]

DEFAULT_MODEL = "soundscape"

# Both libraries send telemetry unless these are set before they are imported.
os.environ["BENTOML_DO_NOT_TRACK"] = "True"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    """Import NumPy and onnxruntime on first use, so that `otolith --help` does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module 'otolith' has no attribute {name!r}")
    module = "classifier" if name == "Classifier" else "results"
    return getattr(import_module(f"otolith.inference.{module}"), name)
