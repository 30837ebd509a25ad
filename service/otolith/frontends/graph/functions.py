"""The NumPy functions that front ends use, in operators that onnxruntime has CUDA kernels for."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from otolith.frontends.graph.array import FUNCTIONS, Traced, elementwise

OPERATORS: dict[np.ufunc, str] = {
    np.absolute: "Abs",
    np.add: "Add",
    np.bitwise_and: "And",  # of masks
    np.divide: "Div",
    np.floor_divide: "Div",  # of counts, which are never negative
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.log: "Log",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.power: "Pow",
    np.remainder: "Mod",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
}


def _ufunc(ufunc: np.ufunc, *operands: Any) -> Traced:
    kinds = [getattr(operand, "dtype", type(operand)) for operand in operands]
    *dtypes, result = ufunc.resolve_dtypes((*kinds, None))
    return elementwise(OPERATORS[ufunc], operands, dtypes, result)


def _matmul(left: Any, right: Any) -> Traced:
    """Of a traced array and a constant, in either order."""
    if isinstance(left, Traced):
        name = left.writer.node("MatMul", left.name, right.astype(left.dtype))
        return left.derived(name, *((*sizes[:-1], right.shape[-1]) for sizes in (left.room, left.shape)))
    return _matmul(right.T, left.T).T


def _concatenate(arrays: Sequence[Traced], axis: int = 0) -> Traced:
    first = arrays[0]
    room, shape = list(first.room), list(first.shape)
    room[axis] = shape[axis] = sum(array.room[axis] for array in arrays)
    name = first.writer.node("Concat", *(array.name for array in arrays), axis=axis + 1)
    return first.derived(name, room, shape)


def _zeros_like(like: Traced, dtype: DTypeLike | None = None, *, shape: Sequence[int]) -> Traced:
    zeros = np.zeros((1, *shape), dtype or like.dtype)  # the first assignment spreads it over the batch
    return Traced(like.writer, like.writer.constant(zeros), zeros.dtype, shape)


def _sort(array: Traced, axis: int) -> Traced:
    source = array.filled(float(np.finfo(np.float32).max))
    name = array.writer.node("TopK", source.name, [array.room[axis]], outputs=2, axis=axis + 1, largest=0)
    return array.derived(name, array.room, array.shape)


def _searchsorted(constants: np.ndarray, value: Traced) -> Traced:
    return len(constants) - (value <= constants).astype(np.int64).sum()


def _pad(array: Traced, widths: Sequence[tuple[int, int]]) -> Traced:
    before, after = zip(*widths, strict=True)
    name = array.writer.node("Pad", array.name, [0, *before, 0, *after])
    return array.derived(name, [size + sum(pair) for size, pair in zip(array.room, widths, strict=True)])


def _greatest_in_stretches(array: Traced, starts: np.ndarray, axis: int) -> Traced:
    """For stretches of equal length."""
    return array.reshape(*array.room[:axis], len(starts), -1, *array.room[axis + 1 :]).max(axis + 1)


FUNCTIONS.update({ufunc: partial(_ufunc, ufunc) for ufunc in OPERATORS})
FUNCTIONS.update(
    {
        np.concatenate: _concatenate,
        np.empty_like: _zeros_like,
        np.log10: lambda x: np.log(x) / math.log(10),
        np.log1p: lambda x: np.log(1 + x),
        np.matmul: _matmul,
        np.maximum.reduceat: _greatest_in_stretches,
        np.pad: _pad,
        np.ptp: lambda x: x.max() - x.min(),
        np.searchsorted: _searchsorted,
        np.sort: _sort,
        np.square: lambda x: x * x,
        np.zeros_like: _zeros_like,
    }
)
