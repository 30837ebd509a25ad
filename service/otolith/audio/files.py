"""Recordings on disk: finding them, measuring them and reading chosen spans."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from otolith.audio.decoder import SIGNATURE_BYTES, Decoder, identify
from otolith.audio.segments import Tracks, no_audio
from otolith.audio.sndfile import holds_declared_frames, open_sound
from otolith.audio.wav import parse_header
from otolith.errors import OtolithError

# .sud cannot be read, but is listed so that it is reported and not passed over.
SUFFIXES = frozenset(".wav .wave .bwf .rf64 .w64 .flac .aif .aiff .aifc .mp3 .ogg .caf .au .sud".split())  # noqa: SIM905
# What a disk's system keeps at its top. Users cannot read them, or have deleted what is in them.
SYSTEM_FOLDERS = frozenset({"lost+found", "system volume information", "$recycle.bin"})
PROBE_BYTES = 1 << 16
EARLY_SPANS_IN_MEMORY_BYTES = 32 << 20

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class AudioInfo:
    sample_rate: int
    channels: int
    frames: int

    @property
    def duration_s(self) -> float:
        return self.frames / self.sample_rate


def is_hidden(name: str) -> bool:
    """Whether a file or folder is not the user's own, like the `._` files of macOS."""
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def find_recordings(folder: StrPath) -> list[Path]:
    """The recordings in and below a folder, sorted, without hidden ones. Linked folders are followed once."""

    def refuse(error: OSError) -> None:
        raise OtolithError(f"{error.filename}: {error.strerror}", "unreadable")

    found: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths = (Path(parent, name) for name in names if not is_hidden(name))
        found += (path for path in paths if path.suffix.lower() in SUFFIXES)
    return sorted(found)


@contextmanager
def open_recording(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file, and put its name on any failure while it is open."""
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise OtolithError(f"{path}: {error.strerror or error}", "unreadable") from None
    except OtolithError as error:
        raise OtolithError(f"{path}: {error}", error.cause) from None


def probe(path: StrPath) -> AudioInfo:
    """The audio that a file really holds. It is decoded only if its header cannot be trusted."""
    with open_recording(path) as file, Decoder(str(path)) as decoder:
        if not (info := _declared_info(file, str(path))):
            file.seek(0)
            info = AudioInfo(0, 0, 0)
            for samples, sample_rate in decoder.read(file):
                info = AudioInfo(sample_rate, len(samples), info.frames + samples.shape[1])
        if not info.frames:
            raise no_audio()
        return info


def _declared_info(file: IO[bytes], name: str) -> AudioInfo | None:
    head = file.read(PROBE_BYTES)
    if identify(head[:SIGNATURE_BYTES], name) == "sndfile":
        with open_sound(file) as sound:
            trusted = sound.format != "MP3" and holds_declared_frames(sound)
            return AudioInfo(sound.samplerate, sound.channels, sound.frames) if trusted else None
    header = parse_header(head)
    if not (header and header.sample_type and header.data_bytes and header.length_is_credible):
        return None
    data_bytes = min(header.data_bytes, file.seek(0, os.SEEK_END) - header.data_offset)
    return AudioInfo(header.sample_rate, header.channels, data_bytes // header.frame_bytes)


def read_windows(
    path: StrPath, spans: Iterable[Sequence[float]], *, sample_rate: int, channel: int = 1
) -> Iterator[np.ndarray]:
    """Mono float32 samples for each (start_s, end_s), in the order given, as the Classifier sees them.

    A span stops at the recording's end; one that starts there is an error. The file is decoded once, and
    spans that are reached before their turn wait in a temporary file.
    """
    with open_recording(path) as file, SpooledTemporaryFile(EARLY_SPANS_IN_MEMORY_BYTES) as early:
        ranges = [_sample_range(start_s, end_s, sample_rate) for start_s, end_s in spans]
        waiting: dict[int, tuple[int, int]] = {}
        turn = 0
        for index, samples in _read_by_start(file, str(path), ranges, Tracks(sample_rate, channel)):
            if index != turn:
                waiting[index] = early.seek(0, os.SEEK_END), early.write(samples.tobytes())
                continue
            yield samples.copy()
            while (turn := turn + 1) in waiting:
                offset, size = waiting.pop(turn)
                early.seek(offset)
                yield np.frombuffer(early.read(size), np.float32).copy()


def _sample_range(start_s: float, end_s: float, sample_rate: int) -> tuple[int, int]:
    if not 0 <= start_s < end_s < np.inf:
        raise OtolithError(f"{start_s} to {end_s} s is not a span of a recording")
    start = round(start_s * sample_rate)
    return start, start + max(1, round((end_s - start_s) * sample_rate))


def _read_by_start(
    file: IO[bytes], name: str, ranges: list[tuple[int, int]], tracks: Tracks
) -> Iterator[tuple[int, np.ndarray]]:
    def finishing() -> Iterator[bool]:
        tracks.finish()
        yield True

    with Decoder(name) as decoder:
        progress = chain(tracks.extend(decoder.read(file)), finishing())
        finished = False
        for index in sorted(range(len(ranges)), key=ranges.__getitem__):
            start, end = ranges[index]
            while tracks.end < end and not finished:
                tracks.forget_before(start)
                finished = bool(next(progress))
            if start >= tracks.end:
                raise OtolithError(
                    f"a span starts at {start / tracks.sample_rate:g} s, "
                    f"but the recording ends at {tracks.duration_s:g} s"
                )
            (track,) = tracks.by_channel.values()
            yield index, track.resampled.read(start, end)
