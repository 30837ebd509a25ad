"""Blocks of samples to the windows that a model scores."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from otolith.audio.blocks import BLOCK_SAMPLES, Block, keep_freed_memory
from otolith.audio.flags import Flag, level_flags, reaches_full_scale
from otolith.audio.resample import Resampler
from otolith.errors import OtolithError

SMALL_PIECE = 4096  # shorter pieces are joined, so that a trickle does not pile up as many tiny arrays


class Window(NamedTuple):
    channel: int
    start_s: float
    end_s: float
    partial: bool
    position: int
    """Of the first sample in its channel, at the model's rate."""
    samples: np.ndarray
    """At the model's rate. For a partial segment, the recording's last full window."""
    recorded: list[np.ndarray]
    """The same stretch at the recording's own rate, in pieces."""
    flags: list[Flag]
    """Of its level."""


class Tape:
    """The recent part of a growing signal, addressed by position since its start."""

    def __init__(self) -> None:
        self.end = 0
        self._start = 0
        self._pieces: deque[np.ndarray] = deque()

    def append(self, samples: np.ndarray) -> None:
        self.end += len(samples)
        if self._pieces and len(self._pieces[-1]) + len(samples) < SMALL_PIECE:
            samples = np.concatenate([self._pieces.pop(), samples])
        self._pieces.append(samples)

    def read(self, start: int, end: int) -> np.ndarray:
        parts = self.pieces(start, end)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def pieces(self, start: int, end: int) -> list[np.ndarray]:
        parts, position = [], self._start
        for piece in self._pieces:
            if max(start, position) < min(end, position + len(piece)):
                parts.append(piece[max(0, start - position) : end - position])
            position += len(piece)
        return parts

    def forget_before(self, position: int) -> None:
        while self._pieces and self._start + len(self._pieces[0]) <= position:
            self._start += len(self._pieces.popleft())


class Track:
    """One channel, as recorded and at the model's rate."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self._resampler = Resampler(from_rate, to_rate) if from_rate != to_rate else None
        self.recorded = Tape()
        self.resampled = Tape() if self._resampler else self.recorded
        self._loud_until = 0

    def append(self, samples: np.ndarray) -> None:
        self.recorded.append(samples)
        if reaches_full_scale(samples):  # asked now, while they are in the cache
            self._loud_until = self.recorded.end
        if self._resampler:
            self.resampled.append(self._resampler.feed(samples))

    def finish(self) -> None:
        if self._resampler:
            self.resampled.append(self._resampler.finish())

    def read(self, start: int, end: int) -> tuple[np.ndarray, list[np.ndarray], list[Flag]]:
        """A stretch, given in samples at the model's rate: resampled, as recorded, and its flags."""
        samples, first = self.resampled.read(start, end), self._as_recorded(start)
        recorded = self.recorded.pieces(first, self._as_recorded(end) or 1) if self._resampler else [samples]
        return samples, recorded, level_flags(*recorded, may_clip=first < self._loud_until)

    def forget_before(self, position: int) -> None:
        self.resampled.forget_before(position)
        self.recorded.forget_before(self._as_recorded(position))

    def _as_recorded(self, position: int) -> int:
        return position * self._from_rate // self._to_rate


class Tracks:
    """The chosen channels of a recording, brought to one sample rate as blocks arrive."""

    def __init__(self, sample_rate: int, channel: int | None) -> None:
        keep_freed_memory()
        self.sample_rate = sample_rate
        self.recorded_rate = self.recorded_channels = self.recorded_frames = 0
        self.by_channel: dict[int, Track] = {}
        self.channel = channel

    @property
    def end(self) -> int:
        """How many samples every channel has at `sample_rate`."""
        return min((track.resampled.end for track in self.by_channel.values()), default=0)

    @property
    def duration_s(self) -> float:
        return self.recorded_frames / self.recorded_rate if self.recorded_frames else 0.0

    def extend(self, blocks: Iterable[Block]) -> Iterator[None]:
        """Take in the blocks, pausing for the caller often enough that upsampling cannot fill memory."""
        for block in blocks:
            if not self.by_channel:
                self._open(block)
            if len(block.samples) != self.recorded_channels:
                raise OtolithError(
                    f"the channel count changed from {self.recorded_channels} to {len(block.samples)}"
                )
            step = max(1, 2 * BLOCK_SAMPLES * block.sample_rate // (self.sample_rate * len(self.by_channel)))
            for start in range(0, block.samples.shape[1], step):
                samples = block.samples[:, start : start + step]
                self.recorded_frames += samples.shape[1]
                for channel, track in self.by_channel.items():
                    own = samples[channel - 1]
                    track.append(own.copy() if len(self.by_channel) < len(samples) else own)  # frees the rest
                yield

    def finish(self) -> None:
        if not self.by_channel:
            raise no_audio()
        for track in self.by_channel.values():
            track.finish()

    def forget_before(self, position: int) -> None:
        for track in self.by_channel.values():
            track.forget_before(position)

    def _open(self, block: Block) -> None:
        self.recorded_rate, self.recorded_channels = block.sample_rate, len(block.samples)
        channels = range(1, self.recorded_channels + 1)
        if self.channel is not None and self.channel not in channels:
            raise OtolithError(
                f"there is no channel {self.channel}: the recording has {len(channels)}, numbered from 1",
                "unknown_channel",
            )
        chosen = [self.channel] if self.channel else channels
        self.by_channel = {channel: Track(block.sample_rate, self.sample_rate) for channel in chosen}


def no_audio() -> OtolithError:
    return OtolithError("the recording holds no audio: it has 0 frames", "no_audio")


class Segmenter:
    """Cuts windows at multiples of the hop, and one more for whatever is left at the end."""

    def __init__(self, tracks: Tracks, *, window_samples: int, hop_samples: int) -> None:
        self._tracks, self._length, self._hop = tracks, window_samples, hop_samples
        self.hop_s = hop_samples / tracks.sample_rate
        self._start = 0

    def feed(self, blocks: Iterable[Block]) -> Iterator[Window]:
        return chain.from_iterable(self.rounds(blocks))

    def rounds(self, blocks: Iterable[Block]) -> Iterator[Iterator[Window]]:
        """The windows, if any, that each bounded amount of audio completes."""
        return (self._full_windows() for _ in self._tracks.extend(blocks))

    def finish(self) -> Iterator[Window]:
        tracks = self._tracks
        tracks.finish()
        yield from self._full_windows()
        covered = self._start - self._hop + self._length if self._start else 0
        if max(covered, self._start) < tracks.end:
            yield from self._windows(max(0, tracks.end - self._length), tracks.duration_s, partial=True)

    def _full_windows(self) -> Iterator[Window]:
        tracks = self._tracks
        while (end := self._start + self._length) <= tracks.end:
            yield from self._windows(self._start, end / tracks.sample_rate, partial=False)
            self._start += self._hop
        tracks.forget_before(tracks.end - self._length)

    def _windows(self, first: int, end_s: float, *, partial: bool) -> Iterator[Window]:
        start_s = self._start / self._tracks.sample_rate
        for channel, track in self._tracks.by_channel.items():
            yield Window(channel, start_s, end_s, partial, first, *track.read(first, first + self._length))
