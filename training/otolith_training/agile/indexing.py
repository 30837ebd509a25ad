"""Embedding a project's recordings: the new and the changed ones, on all cores."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from otolith.audio.decoder import Decoder
from otolith.audio.segments import Segmenter, Tracks, Window
from otolith.errors import OtolithError
from otolith.inference.workers import single_threaded_blas
from otolith.ingest.runner import Failure, Runner
from otolith.ingest.sources import Recording, Shard, open_url
from otolith.progress import warn
from otolith.text import printable
from otolith_training.agile.bands import Band
from otolith_training.agile.embedders import Embedder, load_embedder
from otolith_training.agile.index import CHECKED_PLACE, VECTOR, Entry, Index, Part
from otolith_training.agile.project import Project, Sound
from otolith_training.agile.recordings import recording_name
from otolith_training.agile.windows import heard_span
from otolith_training.data.overlap import SHORTEST_TAIL

cached_embedder = cache(load_embedder)


@dataclass
class Indexed:
    """What one run did for the sounds that share an embedder and a band."""

    sounds: list[str]
    embedder: Embedder
    index: Index
    embedded: int = 0
    removed: int = 0
    failures: dict[str, str] = field(default_factory=dict)


def open_index(project: Project, sound: Sound) -> tuple[Embedder, Index]:
    embedder = cached_embedder(sound.embedder, sound.band)
    return embedder, Index(project.index_path(embedder.key), embedder.dimension)


def update_indexes(
    project: Project, recordings: Sequence[Recording], runner: Runner, shard: Shard | None = None
) -> Iterator[Indexed]:
    """Bring each of the project's indexes up to date. A shard leaves its parts for a later run to join."""
    jobs: dict[str, Indexed] = {}
    for name in project.sound_names():
        embedder, index = open_index(project, project.sound(name))
        jobs.setdefault(embedder.key, Indexed([], embedder, index)).sounds.append(name)
    root = project.manifest.audio
    fingerprints = {recording_name(root, recording): recording.fingerprint for recording in recordings}
    for job in jobs.values():
        sound, missing = project.sound(job.sounds[0]), job.index.missing(fingerprints)
        due = [
            each
            for each in recordings
            if recording_name(root, each) in missing and (shard or Shard()).holds(each.url)
        ]
        embed = partial(embed_recording, sound.embedder, sound.band, job.embedder.key, root)
        for recording, outcome in runner.run(embed, due, "Embedding"):
            if isinstance(outcome, Failure):
                job.failures[printable(recording.url)] = outcome.message
                continue
            job.index.add(outcome)
            job.embedded += 1
            for warning in outcome.entry.warnings:
                warn(f"{printable(recording.url)}: {warning}")
        if shard is None:
            job.removed = sum(entry.name not in fingerprints for entry in job.index.entries)
            job.index.assemble(fingerprints)
        yield job


def embed_recording(embedder_name: str, band: Band, key: str, root: str, recording: Recording) -> Part:
    """The windows of every channel, cut as the Classifier cuts them, but for the silent ones."""
    embedder = cached_embedder(embedder_name, band)
    if embedder.key != key:
        raise OtolithError("the worker has another version of the embedder")
    tracks = Tracks(embedder.frontend.sample_rate, None)
    places, vectors = [], [np.empty((0, embedder.dimension), VECTOR)]
    silent = 0
    with single_threaded_blas, open_url(recording.url) as file, Decoder(recording.name) as decoder:
        length = embedder.frontend.window_samples
        segmenter = Segmenter(tracks, window_samples=length, hop_samples=length)
        for windows in segmenter.feed(decoder.read(file)), segmenter.finish():
            for window in windows:
                check_audible(band, tracks.recorded_rate)
                if "silent" in window.flags:
                    silent += 1
                elif not _is_scrap(window, embedder.window_s):
                    span = heard_span(window.start_s, window.end_s, embedder.window_s)
                    places.append((window.channel, *span, zlib.crc32(np.concatenate(window.recorded).data)))
                    embedding = embedder.embed_windows([(window.samples, tracks.recorded_rate / 2)])
                    vectors.append(embedding.astype(VECTOR))
    warnings = decoder.warnings + ([f"{silent} silent window(s) were left out"] if silent else [])
    entry = Entry(
        recording_name(root, recording), recording.fingerprint, len(places), tracks.recorded_rate, warnings
    )
    return Part(entry, np.array(places, CHECKED_PLACE), np.concatenate(vectors))


def check_audible(band: Band, sample_rate: int) -> None:
    if band.all_hz and sample_rate / 2 <= (low_hz := band.all_hz[0][0]):
        raise OtolithError(
            f"audio at {sample_rate} Hz holds nothing of a band that starts at {low_hz:g} Hz",
            "out_of_range",
        )


def _is_scrap(window: Window, window_s: float) -> bool:
    """A tail so short that it would nearly repeat the window before it."""
    return window.partial and window.start_s > 0 and window.end_s - window.start_s < SHORTEST_TAIL * window_s
