"""Blocks of samples, which is how audio passes from a decoder to the segmenter, and their limits."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from otolith.errors import OtolithError

MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 1024  # libsndfile's limit
MAX_AMPLITUDE = 1e12  # 240 dB in a file calibrated in micropascals; much more overflows float32 power
BLOCK_SAMPLES = 1 << 19
LARGEST_REUSED_BYTES = 24 << 20


class Block(NamedTuple):
    samples: np.ndarray
    """Float32 (channels, frames), with full scale at 1."""
    sample_rate: int


@cache
def keep_freed_memory() -> None:
    """glibc returns freed memory to the kernel once it exceeds twice the largest block yet freed.

    Each window's arrays would then be paged in anew: a fifth of all the time. This block is never touched.
    """
    np.empty(LARGEST_REUSED_BYTES, np.uint8)


def check_format(sample_rate: int, channels: int) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise OtolithError(
            f"the sample rate of {sample_rate} Hz is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz",
            "out_of_range",
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise OtolithError(f"the channel count of {channels} is outside 1 to {MAX_CHANNELS}", "out_of_range")


def to_block(frames: np.ndarray, sample_rate: int) -> Block:
    """A copy of (frames, channels) samples. Integers are scaled by their type's range."""
    samples = np.empty(frames.shape[::-1], np.float32)
    if frames.dtype.kind == "f":
        if not -MAX_AMPLITUDE <= float(frames.min()) <= float(frames.max()) <= MAX_AMPLITUDE:
            raise OtolithError(
                f"the audio has samples that are NaN, infinite or beyond {MAX_AMPLITUDE:g}", "bad_samples"
            )
        samples[:] = frames.T
    else:
        np.multiply(frames.T, 2.0 ** (1 - 8 * frames.itemsize), out=samples, dtype=np.float32)
        if frames.dtype.kind == "u":
            samples -= 1
    return Block(samples, sample_rate)


def array_blocks(array: np.ndarray, sample_rate: int) -> Iterator[Block]:
    """The blocks of a (frames,) or (frames, channels) array."""
    if array.ndim not in (1, 2) or (array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32")):
        raise OtolithError(
            "samples must be floats, int16 or int32, shaped (frames,) or (frames, channels), "
            f"not {array.dtype} {array.shape}"
        )
    frames = array[:, None] if array.ndim == 1 else array
    if frames.shape[1] > MAX_CHANNELS:
        raise OtolithError(f"samples must be shaped (frames, channels), not {array.shape}: transpose them")
    check_format(sample_rate, frames.shape[1])
    step = BLOCK_SAMPLES // frames.shape[1]
    for start in range(0, len(frames), step):
        yield to_block(frames[start : start + step], sample_rate)


def cut_off_warning(frames: int, declared_frames: int, sample_rate: int) -> str:
    return (
        f"the recording is cut off: its header declares {declared_frames / sample_rate:.3f} s, "
        f"and the {frames / sample_rate:.3f} s that it holds were analysed"
    )
