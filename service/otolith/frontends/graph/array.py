"""An array that writes ONNX nodes for what NumPy is asked to do with it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx.helper import np_dtype_to_tensor_dtype

from otolith.frontends.graph.writer import Writer

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""The traced form of NumPy's functions and ufuncs, which `graph.functions` fills in."""


class Traced(NDArrayOperatorsMixin):
    """Stands for one window's array. In the graph it has a batch axis in front, which its users never see.

    Windows differ in length and bandwidth, so an entry of `shape` may itself be traced. The tensor always
    has the size of `room`; what lies beyond `shape` is arbitrary, and reductions leave it out.
    """

    def __init__(
        self, writer: Writer, name: str, dtype: DTypeLike, room: Sequence[int], shape: Sequence[Any] = ()
    ) -> None:
        self.writer, self.name, self.dtype = writer, name, np.dtype(dtype)
        self.room, self.shape, self.ndim = tuple(room), tuple(shape or room), len(room)
        self._part_of: tuple[Traced, Any] | None = None

    def derived(self, name: str, room: Sequence[int], shape: Sequence[Any] = ()) -> "Traced":
        """Another tensor of this graph and type."""
        return Traced(self.writer, name, self.dtype, room, shape)

    def __bool__(self) -> bool:
        raise TypeError("a graph cannot branch on a window's values: use `kernels.either`")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("a traced array has no values: this step needs a form in `graph.kernels`")

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return FUNCTIONS[function](*args, **kwargs) if function in FUNCTIONS else NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = (), **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        result = self.__array_function__(function, (), args, kwargs)
        if not out or result is NotImplemented:
            return result
        (target,) = out
        target.name = result.astype(target.dtype).name
        if target._part_of:
            whole, key = target._part_of
            whole[key] = target
        return target

    def __getitem__(self, key: Any) -> "Traced":
        result, axis = self.derived(self.name, self.room, self.shape), 0
        for item in key if isinstance(key, tuple) else (key,):
            before = result.ndim
            result = result._select(axis, item)
            axis += 1 + result.ndim - before
        result._part_of = self, key
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        """Takes leading integers, then slices. Along a slice, `value` is one entry or has the axis's room."""
        inside: Any = np.True_
        for axis, item in enumerate(key if isinstance(key, tuple) else (key,)):
            span = item if isinstance(item, slice) else slice(item, item + 1)
            if span.start is not None:
                inside = inside & (self._positions(axis) >= span.start)
            if span.stop is not None:
                inside = inside & (self._positions(axis) < span.stop)
        self.name = where(inside, value, self, self.dtype).name

    @property
    def T(self) -> "Traced":
        return self.transpose(*reversed(range(self.ndim)))

    @property
    def whole(self) -> "Traced":
        """All of the room, with whatever lies beyond `shape`."""
        return self.derived(self.name, self.room)

    def filled(self, value: float) -> "Traced":
        """All of the room, with `value` beyond `shape`."""
        result = self.whole
        for axis, size in enumerate(self.shape):
            if isinstance(size, Traced):
                result = where(self._positions(axis) < size, result, value, self.dtype)
        return result

    def item(self) -> "Traced":
        return self.reshape()

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Traced":
        name = self.name
        if self.dtype != dtype:
            name = self.writer.node("Cast", name, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return Traced(self.writer, name, dtype, self.room, self.shape)

    def transpose(self, *axes: int) -> "Traced":
        name = self.writer.node("Transpose", self.name, perm=[0, *(axis + 1 for axis in axes)])
        return self.derived(name, [self.room[axis] for axis in axes], [self.shape[axis] for axis in axes])

    def reshape(self, *shape: int) -> "Traced":
        if any(isinstance(size, Traced) for size in self.shape):
            raise TypeError("an array whose shape differs between windows cannot be reshaped")
        return self._reshaped(np.empty(self.room, bool).reshape(shape).shape)

    def repeat(self, repeats: int, axis: int) -> "Traced":
        return self._select(axis, np.arange(self.room[axis]).repeat(repeats))

    def cumsum(self, axis: int, dtype: DTypeLike) -> "Traced":
        source = self.astype(dtype)
        return source.derived(self.writer.node("CumSum", source.name, axis + 1), self.room, self.shape)

    def max(self, axis: int | None = None) -> "Traced":
        return self._reduced("ReduceMax", -math.inf, axis)

    def min(self, axis: int | None = None) -> "Traced":
        return self._reduced("ReduceMin", math.inf, axis)

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> "Traced":
        return self._reduced("ReduceSum", 0, axis, keepdims)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> "Traced":
        """Summed in float64, as a long float32 sum would leave some of a DC offset behind."""
        count = math.prod(self.shape) if axis is None else self.shape[axis]
        return (self.astype(np.float64).sum(axis, keepdims=keepdims) / count).astype(self.dtype)

    def _positions(self, axis: int) -> np.ndarray:
        return np.arange(self.room[axis]).reshape(-1, *[1] * (self.ndim - 1 - axis))

    def _reshaped(self, room: Sequence[int], shape: Sequence[Any] = ()) -> "Traced":
        name = self.name if tuple(room) == self.room else self.writer.node("Reshape", self.name, [-1, *room])
        return self.derived(name, room, shape)

    def _reduced(self, op: str, neutral: float, axis: int | None, keepdims: bool = False) -> "Traced":
        axes = range(self.ndim) if axis is None else [axis]
        name = self.writer.reduction(op, self.filled(neutral).name, [a + 1 for a in axes], keepdims=keepdims)
        room, shape = (
            [1 if a in axes else size for a, size in enumerate(sizes) if keepdims or a not in axes]
            for sizes in (self.room, self.shape)
        )
        return self.derived(name, room, shape)

    def _select(self, axis: int, item: Any) -> "Traced":
        def around(*sizes: int) -> tuple[tuple[int, ...], tuple[Any, ...]]:
            return _spliced(self.room, axis, sizes), _spliced(self.shape, axis, sizes)

        if item is None:
            return self._reshaped(*((*sizes[:axis], 1, *sizes[axis:]) for sizes in (self.room, self.shape)))
        if isinstance(item, slice):
            return self._sliced(axis, item)
        if not isinstance(item, Traced):
            name = self.writer.node("Gather", self.name, np.asarray(item, np.int32), axis=axis + 1)
            return self.derived(name, *around(*np.shape(item)))
        count = math.prod(item.room)
        indices = item.reshape(*_spliced([1] * self.ndim, axis, [count])) + np.zeros(around(1)[0], np.int64)
        name = self.writer.node("GatherElements", self.name, indices.name, axis=axis + 1)
        return self.derived(name, indices.room)._reshaped(*around(*item.room))

    def _sliced(self, axis: int, span: slice) -> "Traced":
        name, room, size = self.name, self.room[axis], self.shape[axis]
        if not any(isinstance(bound, Traced) for bound in (span.start, span.stop)):
            start, stop, step = span.indices(room)
            if (kept := len(range(start, stop, step))) != room:
                name, room = self.writer.node("Slice", name, [start], [stop], [axis + 1], [step]), kept
        if not any(isinstance(value, Traced) for value in (span.start, span.stop, size)):
            size = room
        elif span.start is not None or span.step is not None:
            raise TypeError("a size that differs between windows can only be cut at its end")
        elif span.stop is not None:
            size = np.minimum(size, span.stop)
        return self.derived(name, _spliced(self.room, axis, [room]), _spliced(self.shape, axis, [size]))


def elementwise(op: str, operands: Sequence[Any], dtypes: Sequence[DTypeLike], result: DTypeLike) -> Traced:
    """A node on traced arrays and constants, each cast to its entry of `dtypes`, broadcast as NumPy does."""
    room = np.broadcast_shapes(*(x.room if isinstance(x, Traced) else np.shape(x) for x in operands))
    shape: list[Any] = list(room)
    inputs: list[Any] = []
    for operand, dtype in zip(operands, dtypes, strict=True):
        if not isinstance(operand, Traced):
            inputs.append(np.asarray(operand, dtype))
            continue
        writer, lacking = operand.writer, len(room) - operand.ndim
        inputs.append(operand.astype(dtype)._reshaped((1,) * lacking + operand.room).name)
        for axis, size in enumerate(operand.shape, lacking):
            if isinstance(size, Traced):
                shape[axis] = size
    return Traced(writer, writer.node(op, *inputs), result, room, shape)


def where(condition: Any, if_true: Any, if_false: Any, dtype: DTypeLike) -> Traced:
    return elementwise("Where", [condition, if_true, if_false], [bool, dtype, dtype], dtype)


def _spliced(sizes: Sequence[Any], axis: int, new: Sequence[Any]) -> tuple[Any, ...]:
    return *sizes[:axis], *new, *sizes[axis + 1 :]
