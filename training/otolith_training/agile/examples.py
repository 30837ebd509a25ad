"""A user's example of a sound, made into one of a project's sounds."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otolith.audio import probe, read_windows
from otolith.audio.flags import level_flags
from otolith.errors import OtolithError
from otolith.ingest.store import digest
from otolith_training.agile.bands import SHORTEST_EXAMPLE, Band, find_sound, fit_band
from otolith_training.agile.clips import Clip, wav_bytes
from otolith_training.agile.embedders import Embedder, hears_several_bands
from otolith_training.agile.indexing import cached_embedder, check_audible
from otolith_training.agile.project import Project, Sound
from otolith_training.data.columns import RESERVED_KEYS, column_key

LONGEST_EXAMPLE_S = 30
BACKGROUND_S = 10
LONGEST_NAME = 60
VIEW_OVER_CENTRE = 3


@dataclass(frozen=True)
class Fitting:
    embedder: str = "builtin"
    limits_hz: tuple[float, float] | None = None
    window_s: float | None = None
    shift: bool = True
    like: str | None = None
    """Another of the project's sounds, whose embedder and band are taken in place of all the above."""


@dataclass(frozen=True)
class Example:
    """A clip, or a time range in a recording."""

    path: Path
    name: str = "target"
    span_s: tuple[float, float] | None = None
    channel: int = 1
    fitting: Fitting = Fitting()


@dataclass(frozen=True)
class Prepared:
    embedder: str
    band: Band
    wav: bytes
    origin: str


def prepare(example: Example, like: Sound | None) -> Prepared:
    """Read the example and fit its band, or take that of another sound. Nothing is written."""
    _check_name(example.name)
    fitting = example.fitting
    if like and fitting != Fitting(like=fitting.like):
        raise OtolithError(
            "--like takes the other sound's embedder, band and window, so they cannot be given too"
        )
    info = probe(example.path)
    start_s, end_s = _checked_span(example, info.duration_s)

    def read(start_s: float, end_s: float) -> np.ndarray:
        return Clip("", str(example.path), example.channel, start_s, end_s).read()[0]

    samples = read(start_s, end_s)
    if len(samples) < SHORTEST_EXAMPLE:
        raise OtolithError(f"the example in {example.path} has only {len(samples)} samples")
    if "silent" in level_flags(samples):
        raise OtolithError(f"the example in {example.path} is silent")
    around = (max(0, start_s - BACKGROUND_S), start_s), (end_s, min(info.duration_s, end_s + BACKGROUND_S))
    name = like.embedder if like else _absolute(fitting.embedder)
    band = (like and like.band) or fit_band(
        samples,
        info.sample_rate,
        background=[read(*span) for span in around if span[1] - span[0] >= 0.1],
        limits_hz=fitting.limits_hz,
        window_s=fitting.window_s,
        shift=fitting.shift,
        several=hears_several_bands(name),
    )
    check_audible(band, info.sample_rate)
    options = like.origin if like else (name, fitting.limits_hz, fitting.window_s, fitting.shift)
    origin = digest(hashlib.sha256(samples.tobytes()).hexdigest(), options)
    # A short sound keeps the sea around it, as it does in the corpus's windows.
    window_s = cached_embedder(name, band).window_s
    if end_s - start_s < window_s:
        first_s = max(0, min((start_s + end_s - window_s) / 2, info.duration_s - window_s))
        samples = read(first_s, first_s + window_s)
    return Prepared(name, band, wav_bytes(samples, info.sample_rate, "FLOAT"), origin)


def add_sound(project: Project, name: str, prepared: Prepared) -> None:
    """Adding a sound again changes nothing. One that has no labels yet can be replaced."""
    with project.editing() as manifest:
        if (old := manifest.sounds.get(name)) and old.origin == prepared.origin:
            return
        if old and project.labels.read(name):
            raise OtolithError(
                f"{project.path} already has labels for {name!r}, from another example or other options. "
                "Give the new sound a --name, or leave out --example to take in new recordings"
            )
        example = project.add_example(prepared.wav)
        manifest.sounds[name] = Sound(
            embedder=prepared.embedder, band=prepared.band, example=example, origin=prepared.origin
        )


def _check_name(name: str) -> None:
    if not (name.isprintable() and name == name.strip() and 0 < len(name) <= LONGEST_NAME):
        raise OtolithError(f"a sound's name is 1 to {LONGEST_NAME} printable characters, not {name!r}")
    if column_key(name) in RESERVED_KEYS:
        raise OtolithError(f"a sound cannot be named {name!r}: a segment table uses that column")


def embed_example(path: Path, embedder: Embedder) -> np.ndarray:
    info = probe(path)
    (samples,) = read_windows(path, [(0, info.duration_s)], sample_rate=embedder.frontend.sample_rate)
    return embedder.embed_example(samples, info.sample_rate / 2)


def view_of(example: Clip, low_hz: float, high_hz: float) -> tuple[float, float]:
    """The part of a band to show. A fitted band is octaves wider than its sound, which would lie squashed."""
    sound = find_sound(*example.read())
    if sound.centre_hz < 2 * low_hz:  # the band is for another sound, which stood out from the background
        return low_hz, high_hz
    wanted_hz = max(VIEW_OVER_CENTRE * sound.centre_hz, 1.2 * sound.top_hz)
    return low_hz, min(high_hz, float(f"{wanted_hz:.2g}"))


def _checked_span(example: Example, duration_s: float) -> tuple[float, float]:
    start_s, end_s = example.span_s or (0, duration_s)
    if not 0 <= start_s < end_s <= duration_s + 0.01:
        raise OtolithError(f"{start_s:g} to {end_s:g} s is not within the {duration_s:g} s of {example.path}")
    if end_s - start_s > LONGEST_EXAMPLE_S:
        raise OtolithError(
            f"the example lasts {end_s - start_s:g} s, and may last {LONGEST_EXAMPLE_S} s: "
            "say where the sound is with --at START END"
        )
    return start_s, end_s


def _absolute(embedder: str) -> str:
    """The project must find an embedder's file from any folder."""
    name, equals, path = embedder.partition("=")
    if embedder.endswith(".json") and Path(embedder).exists():
        return str(Path(embedder).absolute())
    return f"{name}={Path(path).expanduser().absolute()}" if equals else embedder
