"""Mel power on disk, read one segment at a time, so that training's memory does not grow with its data."""

import inspect
import zlib
from copy import copy
from pathlib import Path
from typing import Self

import numpy as np
import soxr
from numpy.random import Generator

from otolith.atomic import replacing
from otolith.frontends.mel import MelSpectrogram
from otolith.frontends.pcen import MelFrontEnd
from otolith.progress import track
from otolith_training.caching import digest
from otolith_training.data.segments import SegmentTable
from otolith_training.data.simulation import synthesis
from otolith_training.data.simulation.sources import AMBIENT, SOURCES, Source
from otolith_training.data.table import check_recordings_exist, table_windows

# Power is stored as 16-bit logarithms, in steps of 0.008 dB from 1e-36 up.
LOG_FLOOR = np.float32(-83.0)
STEPS_PER_NEPER = np.float32(560.0)


class SegmentCache:
    """A table's segments. There is one file for each recording, shared by folds and by later runs."""

    def __init__(self, table: SegmentTable, mel: MelSpectrogram, folder: Path) -> None:
        check_recordings_exist(table)
        self.paths: list[Path] = []
        self.places = np.zeros((len(table), 2), np.int64)  # the index in `paths`, and the record in that file
        self.bandwidths_hz = np.zeros(len(table))
        self.record = np.dtype([("bandwidth_hz", "<f4"), ("frames", "<i4"), ("power", "<u2", _shape(mel))])
        rows_of: dict[Path, list[int]] = {}
        for row, file in enumerate(table.files):
            rows_of.setdefault(file, []).append(row)
        for file, rows in track(list(rows_of.items()), "Caching features"):
            part, stat = table.subset(np.array(rows)), file.stat()
            spans = (part.start_s.tolist(), part.end_s.tolist(), part.channels.tolist())
            path = folder / "segments" / digest(mel, file, stat.st_size, stat.st_mtime_ns, spans)
            if not path.exists():
                self._write(path, part, mel)
            self.places[rows] = [(len(self.paths), record) for record in range(len(rows))]
            self.bandwidths_hz[rows] = np.fromfile(path, self.record["bandwidth_hz"], 1)  # its first field
            self.paths.append(path)

    def load(self, row: int) -> tuple[np.ndarray, float]:
        """The row's mel power, with fewer frames if it is short, and its recording's bandwidth."""
        file, index = self.places[row]
        record = np.fromfile(self.paths[file], self.record, 1, offset=int(index) * self.record.itemsize)[0]
        return _decode(record["power"][:, : record["frames"]]), float(record["bandwidth_hz"])

    def features(self, row: int, frontend: MelFrontEnd) -> np.ndarray:
        power, bandwidth_hz = self.load(row)
        return frontend.compress(frontend.mel.fill_window(power), bandwidth_hz=bandwidth_hz)

    def subset(self, rows: np.ndarray) -> Self:
        part = copy(self)
        part.places, part.bandwidths_hz = self.places[rows], self.bandwidths_hz[rows]
        return part

    def _write(self, path: Path, part: SegmentTable, mel: MelSpectrogram) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            windows = table_windows(part, sample_rate=mel.sample_rate, window_s=mel.window_s)
            for index, samples, bandwidth_hz in windows:
                power = mel.power(samples)
                padded = np.pad(_encode(power), ((0, 0), (0, mel.n_frames - power.shape[1])))
                file.seek(index * self.record.itemsize)
                file.write(np.array((bandwidth_hz, power.shape[1], padded), self.record).tobytes())


class SoundBank:
    """Simulated sounds. Each is made when it is first drawn, and kept until its code changes."""

    def __init__(self, mel: MelSpectrogram, folder: Path, *, scenes: int) -> None:
        """The bank holds about as many sounds of each source as `scenes` different scenes would."""
        self.mel, self.scenes = mel, scenes
        self.folders = {
            source: folder / "sounds" / f"{source.name}-{digest(mel, _code(source))}"
            for source in (AMBIENT, *SOURCES)
        }

    def draw(self, source: Source, rng: Generator) -> np.ndarray:
        # Mixing tells sounds apart by their class, so that is where variety counts most.
        size = self.scenes * (source.chance if source.label else min(source.chance, 0.2) / 2)
        number = int(rng.integers(max(1, round(size))))
        path = self.folders[source] / str(number)
        if not path.exists():
            sound = source.render(np.random.default_rng([zlib.crc32(source.name.encode()), number]))
            if self.mel.sample_rate != synthesis.RATE:
                sound = soxr.resample(sound, synthesis.RATE, self.mel.sample_rate)
            with replacing(path) as file:
                file.write_bytes(_encode(self.mel.power(np.resize(sound, self.mel.window_samples))).tobytes())
        return _decode(np.fromfile(path, "<u2").reshape(_shape(self.mel)))


def _code(source: Source) -> tuple[str, str]:
    return inspect.getsource(synthesis), Path(inspect.getfile(source.synthesise)).read_text("utf-8")


def _shape(mel: MelSpectrogram) -> tuple[int, int]:
    return mel.n_mels, mel.n_frames


def _encode(power: np.ndarray) -> np.ndarray:
    steps = (np.log(np.maximum(power, np.exp(LOG_FLOOR))) - LOG_FLOOR) * STEPS_PER_NEPER
    return np.minimum(np.rint(steps), 65535).astype("<u2")


def _decode(steps: np.ndarray) -> np.ndarray:
    return np.exp(steps / STEPS_PER_NEPER + LOG_FLOOR)
