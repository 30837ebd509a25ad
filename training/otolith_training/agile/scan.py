"""One pass over embeddings that may be a float16 file larger than memory."""

import mmap
from collections.abc import Callable

import numpy as np
import onnx

from otolith_training.agile.graphs import GraphWriter, open_session

CHUNK_VALUES = 1 << 18  # as float32, they stay in a core's cache
CHUNKS_PER_RELEASE = 256


def scan(embeddings: np.ndarray, columns: Callable[[GraphWriter, str], str]) -> np.ndarray:
    """Float32 (rows, columns): what the nodes that `columns` writes make of each row.

    onnxruntime does the work, because it widens float16 several times faster than NumPy.
    """
    node = GraphWriter("scan")
    result = columns(node, node("Cast", "rows", to=onnx.TensorProto.FLOAT))
    dtype = onnx.helper.np_dtype_to_tensor_dtype(embeddings.dtype)
    session = open_session(node.model("rows", embeddings.shape[1:], result, dtype=dtype).SerializeToString())
    step = max(1, CHUNK_VALUES // embeddings.shape[1])
    rows, parts = np.asarray(embeddings), []
    for start in range(0, len(rows), step):
        parts += session.run(None, {"rows": np.ascontiguousarray(rows[start : start + step])})
        if len(parts) % CHUNKS_PER_RELEASE == 0:
            _release(embeddings)
    return np.concatenate(parts)


def _release(embeddings: np.ndarray) -> None:
    """Hand a read-only file's pages back to the system's cache, so that they do not count as ours."""
    if isinstance(embeddings, np.memmap) and embeddings.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        owner = embeddings.base
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap):
            owner.madvise(mmap.MADV_DONTNEED)
