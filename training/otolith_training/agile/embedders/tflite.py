"""TFLite to ONNX, for the operators that convolutional audio models use.

tf2onnx needs TensorFlow, and refuses BirdNET's use of an FFT's real part. Here LiteRT runs the model once,
on one frame. That gives every shape, and the value of all that does not depend on the audio.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from otolith.errors import OtolithError
from otolith_training.agile.graphs import GraphWriter

OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
ACTIVATIONS = schema.ActivationFunctionType
ELEMENTWISE = {
    **{"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div", "POW": "Pow", "MAXIMUM": "Max"},
    **{"MINIMUM": "Min", "LOGISTIC": "Sigmoid", "RELU": "Relu", "TANH": "Tanh", "LOG": "Log"},
    **{"EXP": "Exp", "SQRT": "Sqrt", "ABS": "Abs"},
}
REDUCTIONS = {"MEAN": "ReduceMean", "REDUCE_MAX": "ReduceMax", "REDUCE_MIN": "ReduceMin"}
POOLS = {"AVERAGE_POOL_2D": "AveragePool", "MAX_POOL_2D": "MaxPool"}
RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


@dataclass(frozen=True)
class Frames:
    """Overlapping frames of a signal, each times a matrix, not yet written as nodes.

    Framing, the window, the FFT's real part and the mel bands are all linear, so they fold into one matrix.
    """

    signal: str
    samples: int
    count: int
    hop: int
    matrix: np.ndarray  # (frame length, columns)


def convert_tflite(
    content: bytes, output: str, frame_samples: int
) -> tuple[onnx.ModelProto, Callable[[np.ndarray], np.ndarray]]:
    """The model from one frame, (1, samples), to the tensor `output`; and the same in LiteRT."""
    interpreter = Interpreter(
        model_content=content,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]
    if list(source["shape"]) != [1, frame_samples]:
        raise OtolithError(f"its input is {source['shape'].tolist()}, not [1, {frame_samples}]")
    indices = {tensor["name"]: tensor["index"] for tensor in interpreter.get_tensor_details()}
    if output not in indices:
        raise OtolithError(f"it has no tensor named {output!r}")

    def reference(frame: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(source["index"], frame)
        interpreter.invoke()
        return interpreter.get_tensor(indices[output])

    reference(np.zeros((1, frame_samples), np.float32))
    translator = Translator(lambda index: np.asarray(interpreter.get_tensor(index)), source["index"])
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for operator in model.subgraphs[0].operators:
        code = model.operatorCodes[operator.opcodeIndex]
        translator.add(OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)], operator)
        if indices[output] in operator.outputs:
            break
    result = translator.node("Flatten", translator.operand(indices[output]))
    return translator.node.model("audio", [frame_samples], result, batch=1), reference


class Translator:
    """Writes nodes for the operators that depend on the audio. Tensors are known by their index."""

    def __init__(self, value: Callable[[int], np.ndarray], source: int) -> None:
        self.node = GraphWriter("tflite")
        self._value = value
        self._live: dict[int, str | Frames] = {source: "audio"}

    def add(self, kind: str, operator: Any) -> None:
        inputs = [int(index) for index in operator.inputs if index >= 0]
        if kind == "SHAPE" or not any(index in self._live for index in inputs):
            return
        output, options = int(operator.outputs[0]), operator.builtinOptions
        shape = self._value(output).shape
        self._live[output] = self._folded(kind, inputs, shape, options) or self._activated(
            self._written(kind, inputs, shape, options), options
        )

    def operand(self, index: int) -> str | np.ndarray:
        found = self._live.get(index)
        if isinstance(found, Frames):
            found = self._live[index] = self._write_frames(found, self._value(index).shape)
        return self._value(index) if found is None else found

    def _folded(self, kind: str, inputs: list[int], shape: tuple[int, ...], options: Any) -> Frames | None:
        if any(index in self._live for index in inputs[1:]) or _activation(options) != ACTIVATIONS.NONE:
            return None
        frames, constants = self._live[inputs[0]], [self._value(index) for index in inputs[1:]]
        if isinstance(frames, str):
            is_framing = kind == "GATHER" and options.axis == 1
            return _framing(frames, self._value(inputs[0]).shape, constants[0]) if is_framing else None
        matrix = frames.matrix
        if kind in RESHAPES and shape[-1] == matrix.shape[1]:
            return frames
        if self._value(inputs[0]).shape[-1] != matrix.shape[1]:
            return None
        if kind == "MUL" and constants[0].ndim <= 1:
            return replace(frames, matrix=matrix * constants[0])
        if kind == "RFFT2D" and constants[0][0] == 1:
            return replace(frames, matrix=np.fft.rfft(matrix, constants[0][1]))
        if kind == "CAST" and np.iscomplexobj(matrix):
            return replace(frames, matrix=matrix.real)
        if kind == "FULLY_CONNECTED" and len(constants) == 1:
            return replace(frames, matrix=matrix @ constants[0].T)
        return None

    def _written(self, kind: str, inputs: list[int], shape: tuple[int, ...], options: Any) -> str:
        node, before = self.node, self._value(inputs[0]).shape
        first, *rest = operands = [self.operand(index) for index in inputs]
        if kind in ELEMENTWISE:
            return node(ELEMENTWISE[kind], *operands)
        if kind in RESHAPES or (
            kind == "STRIDED_SLICE" and shape == before and self._value(inputs[3]).min() > 0
        ):
            return node("Reshape", first, shape)
        if kind == "CONCATENATION":
            return node("Concat", *operands, axis=options.axis)
        if kind in POOLS:
            kernel = options.filterHeight, options.filterWidth
            return self._sliding(POOLS[kind], first, [], options, kernel_shape=kernel)
        constants = [value for value in rest if isinstance(value, np.ndarray)]
        is_fixed = 0 < len(constants) == len(rest)
        if is_fixed and (written := self._with_constants(kind, first, constants, before, shape, options)):
            return written
        raise OtolithError(f"it uses the TFLite operator {kind} in a way that Otolith cannot convert")

    def _with_constants(
        self,
        kind: str,
        first: str | np.ndarray,
        constants: list[np.ndarray],
        before: tuple[int, ...],
        shape: tuple[int, ...],
        options: Any,
    ) -> str | None:
        node, (constant, *bias) = self.node, constants
        if kind in REDUCTIONS:
            axes = constant.ravel().tolist()
            if kind == "MEAN" and len(before) == 4 and axes == [1, 2]:
                pooled = node("GlobalAveragePool", node("Transpose", first, perm=CHANNELS_FIRST))
                return node("Reshape", pooled, shape)
            return node(REDUCTIONS[kind], first, axes=axes, keepdims=int(options.keepDims))
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            order, group = (CHANNELS_FIRST, 1) if kind == "CONV_2D" else ([3, 0, 1, 2], before[-1])
            dilations = options.dilationHFactor, options.dilationWFactor
            weights = [constant.transpose(order), *bias]
            return self._sliding("Conv", first, weights, options, group=group, dilations=dilations)
        if kind == "FULLY_CONNECTED":
            rows = node("Reshape", first, [-1, constant.shape[1]])
            return node("Reshape", node("Gemm", rows, constant, *bias, transB=1), shape)
        if kind == "PAD":
            return node("Pad", first, constant.T.ravel())
        if kind == "TRANSPOSE":
            return node("Transpose", first, perm=constant.tolist())
        if kind == "REVERSE_V2":
            ends = np.full(constant.shape, np.iinfo(np.int64).min)
            return node("Slice", first, -np.ones_like(ends), ends, constant, -np.ones_like(ends))
        return None

    def _sliding(self, op: str, maps: Any, weights: list[np.ndarray], options: Any, **attributes: Any) -> str:
        """onnxruntime cancels the transpositions between one such node and the next."""
        padding = "SAME_UPPER" if options.padding == schema.Padding.SAME else "VALID"
        maps = self.node("Transpose", maps, perm=CHANNELS_FIRST)
        strides = options.strideH, options.strideW
        maps = self.node(op, maps, *weights, strides=strides, auto_pad=padding, **attributes)
        return self.node("Transpose", maps, perm=CHANNELS_LAST)

    def _activated(self, result: str, options: Any) -> str:
        activation = _activation(options)
        if activation == ACTIVATIONS.NONE:
            return result
        if activation == ACTIVATIONS.RELU:
            return self.node("Relu", result)
        if activation == ACTIVATIONS.RELU6:
            return self.node("Clip", result, 0.0, 6.0)
        raise OtolithError(f"it uses the fused activation {activation}, which Otolith cannot convert")

    def _write_frames(self, frames: Frames, shape: tuple[int, ...]) -> str:
        """With the signal cut into rows of one hop, the frames' product is a short convolution over rows."""
        if np.iscomplexobj(frames.matrix):
            raise OtolithError("it uses more of an FFT than the real part, which Otolith cannot convert")
        node, (length, columns) = self.node, frames.matrix.shape
        taps = -(-length // frames.hop)
        kernel = np.pad(frames.matrix, ((0, taps * frames.hop - length), (0, 0)))
        needed = (frames.count + taps - 1) * frames.hop
        signal = node("Pad", node("Reshape", frames.signal, [-1]), [0, needed - frames.samples])
        rows = node("Transpose", node("Reshape", signal, [1, -1, frames.hop]), perm=[0, 2, 1])
        product = node("Conv", rows, kernel.reshape(taps, frames.hop, columns).T)
        return node("Reshape", node("Transpose", product, perm=[0, 2, 1]), shape)


def _activation(options: Any) -> int:
    return getattr(options, "fusedActivationFunction", ACTIVATIONS.NONE)


def _framing(signal: str, shape: tuple[int, ...], indices: np.ndarray) -> Frames | None:
    """Recognise `tf.signal.frame`, which gathers evenly spaced runs of short pieces of a signal."""
    if len(shape) != 3 or indices.ndim != 2 or len(indices) < 2:
        return None
    (count, pieces), step = indices.shape, int(indices[1, 0])
    if step < 1 or not np.array_equal(indices, step * np.arange(count)[:, None] + np.arange(pieces)):
        return None
    return Frames(signal, shape[1] * shape[2], count, step * shape[2], np.eye(pieces * shape[2]))
