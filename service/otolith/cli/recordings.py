"""Labelling many files: several at a time, in order, with progress, and past any that fail."""

import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from rich.progress import Progress, TaskID

from otolith.audio import find_recordings
from otolith.audio.clocks import NO_ZONE
from otolith.audio.files import open_recording
from otolith.errors import OtolithError
from otolith.inference.classifier import Classifier
from otolith.inference.options import OptionValues, parse_options
from otolith.inference.results import Classification
from otolith.inference.workers import Workers, single_threaded_blas
from otolith.progress import progress_bar, report_error, warn


def expand(paths: list[Path]) -> list[Path]:
    """The files themselves and the recordings in the folders, each once."""
    recordings: list[Path] = []
    for path in paths:
        found = find_recordings(path) if path.is_dir() else [path]
        if not found:
            raise OtolithError(f"{path} holds no WAV, FLAC, AIFF or MP3 recordings", "no_audio")
        recordings += found
    return list(dict.fromkeys(recordings))


class Run:
    def __init__(self, classifier: Classifier, options: OptionValues) -> None:
        classifier.analysis(parse_options(options))  # a bad option fails once, not for every file
        self._classifier, self._options = classifier, options
        self._abandoned = threading.Event()
        self._warned_of_zone = False
        self.failures = 0

    def results(self, recordings: list[Path]) -> Iterator[tuple[Path, Classification]]:
        # Decoding one file takes one core, so several are read at once to keep the classifier's threads busy.
        with single_threaded_blas, progress_bar() as bar, Workers(self._classifier.threads) as readers:
            task = bar.add_task("Labelling", total=sum(map(_size, recordings)))
            outcomes = readers.in_order(lambda path: self._label(path, bar, task), recordings)
            try:
                for path, outcome in zip(recordings, outcomes, strict=True):
                    if isinstance(outcome, OtolithError):
                        self.failures += 1
                        report_error(str(outcome))
                        continue
                    for warning in outcome.warnings:
                        self._warn(path, warning)
                    if sys.stdout.isatty():  # the bar would be drawn over the results
                        bar.stop()
                    yield path, outcome
                    bar.start()
            finally:
                self._abandoned.set()

    def _warn(self, path: Path, warning: str) -> None:
        """A recorder that marks no zone does so in every file, so that is said once."""
        is_about_zone = warning.startswith(NO_ZONE)
        if not (is_about_zone and self._warned_of_zone):
            warn(f"{path}: {warning.replace('start_time', '--start-time')}")
        self._warned_of_zone |= is_about_zone

    def _label(self, path: Path, bar: Progress, task: TaskID) -> Classification | OtolithError:
        segments, position = [], 0
        try:
            with open_recording(path) as file:
                stream = self._classifier.stream(file, **self._options)
                for segment in stream:
                    if self._abandoned.is_set():
                        break
                    segments.append(segment)
                    if file.seekable():
                        bar.advance(task, file.tell() - position)
                        position = file.tell()
                return stream.result(segments)
        except OtolithError as error:
            return error
        finally:
            bar.advance(task, _size(path) - position)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
