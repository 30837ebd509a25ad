"""TensorFlow SavedModels to ONNX, through tf2onnx."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from otolith.errors import OtolithError
from otolith_training.agile.graphs import OPSET

SIGNATURE = "serving_default"


def convert_saved_model(
    folder: Path, output: str, frame_samples: int
) -> tuple[onnx.ModelProto, Callable[[np.ndarray], np.ndarray]]:
    """The model from one frame, (1, samples), to its signature's `output`; and the same in TensorFlow."""
    loaded = tf.saved_model.load(str(folder))
    if SIGNATURE not in loaded.signatures:
        raise OtolithError(f"it has no signature named {SIGNATURE}")
    signature = loaded.signatures[SIGNATURE]
    if output not in signature.structured_outputs:
        raise OtolithError(f"its outputs are {', '.join(sorted(signature.structured_outputs))}, not {output}")
    frame = tf.TensorSpec([1, frame_samples], tf.float32, name="audio")
    (name, accepted), *others = signature.structured_input_signature[1].items()
    if others or not accepted.is_compatible_with(frame):
        raise OtolithError(f"its input must be float32 [1, {frame_samples}] alone")

    @tf.function(input_signature=[frame], autograph=False)
    def embed(audio: Any) -> Any:
        return loaded.signatures[SIGNATURE](**{name: audio})[output]

    # tf2onnx's own freezing would leave the constants that a function captures as inputs.
    frozen = convert_variables_to_constants_v2(embed.get_concrete_function())
    model, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(),
        input_names=[frozen.inputs[0].name],
        output_names=[frozen.outputs[0].name],
        opset=OPSET,
        custom_op_handlers={"PreventGradient": (_as_identity, [])},
    )
    return model, lambda audio: embed(audio).numpy()


def _as_identity(graph: Any, node: Any, name: str, args: list[Any]) -> None:
    """Models exported from JAX end in this operator, which tf2onnx does not know."""
    node.type, node.domain = "Identity", ""
    node.attr.clear()
