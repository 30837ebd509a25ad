"""A corpus's embeddings on disk: one float16 file that is mapped into memory, and a catalogue of its rows.

Each recording is first saved as a part, so a killed run loses only the files in hand, and any number of
machines can add parts. `assemble` then joins them, and the new index takes over when its catalogue does.
"""

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from otolith.atomic import replacing
from otolith.errors import OtolithError
from otolith.ingest.store import digest
from otolith_training.agile.windows import PLACE

CATALOGUE = "catalogue.json"
VECTOR = np.dtype("<f2")
CHECKED_PLACE = np.dtype([*PLACE.descr, ("checksum", "<u4")])


@dataclass(frozen=True)
class Entry:
    name: str
    fingerprint: str
    windows: int
    sample_rate: int
    warnings: list[str] = field(default_factory=list)


class Part(NamedTuple):
    entry: Entry
    places: np.ndarray
    vectors: np.ndarray


class Index:
    """The index as it was when opened. It is empty until something has been assembled."""

    def __init__(self, path: Path, dimension: int) -> None:
        self.path, self.dimension = path, dimension
        self._open()

    def _open(self) -> None:
        self.entries: list[Entry] = []
        self.places = np.empty(0, CHECKED_PLACE)
        self.vectors = np.empty((0, self.dimension), VECTOR)
        self._generation = ""
        if not (self.path / CATALOGUE).exists():
            return
        with self._reading():
            catalogue = json.loads((self.path / CATALOGUE).read_bytes())
            self._generation = catalogue["generation"]
            self.entries = [Entry(**fields) for fields in catalogue["recordings"]]
            if rows := sum(entry.windows for entry in self.entries):
                places, vectors = self._files(self._generation)
                self.places = np.fromfile(places, CHECKED_PLACE).reshape(rows)
                self.vectors = np.memmap(vectors, VECTOR, "r", shape=(rows, self.dimension))

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Float32 (rows, dimension)."""
        return np.asarray(self.vectors[np.asarray(rows, np.int64)], np.float32)

    def missing(self, fingerprints: Mapping[str, str]) -> set[str]:
        """The names that are neither in the index nor in a part, as they now are."""
        unindexed = fingerprints.items() - {(entry.name, entry.fingerprint) for entry in self.entries}
        return {name for name, fingerprint in unindexed if not self._part_path(name, fingerprint).exists()}

    def add(self, part: Part) -> None:
        path = self._part_path(part.entry.name, part.entry.fingerprint)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, entry=json.dumps(asdict(part.entry)), places=part.places, vectors=part.vectors)

    def assemble(self, fingerprints: Mapping[str, str]) -> None:
        """Make the index hold these recordings, as far as they have been embedded, in order of name."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            self._open()
            missing = self.missing(fingerprints)
            wanted = sorted(item for item in fingerprints.items() if item[0] not in missing)
            if wanted != [(entry.name, entry.fingerprint) for entry in self.entries]:
                self._write(self._parts(wanted))
                self._open()
            shutil.rmtree(self.path / "parts", ignore_errors=True)
            for pattern in ("*.places", "*.vectors", ".*.tmp"):
                for leftover in set(self.path.glob(pattern)) - set(self._files(self._generation)):
                    leftover.unlink()

    def _parts(self, wanted: list[tuple[str, str]]) -> Iterator[Part]:
        ends = np.cumsum([entry.windows for entry in self.entries])
        held = {
            (entry.name, entry.fingerprint): (entry, end)
            for entry, end in zip(self.entries, ends, strict=True)
        }
        for key in wanted:
            if key in held:
                entry, end = held[key]
                rows = slice(end - entry.windows, end)
                yield Part(entry, self.places[rows], self.vectors[rows])
            else:
                with self._reading(), np.load(self._part_path(*key)) as saved:
                    part = Part(Entry(**json.loads(saved["entry"].item())), saved["places"], saved["vectors"])
                yield part

    def _write(self, parts: Iterator[Part]) -> None:
        generation, entries = uuid.uuid4().hex[:12], []
        places_path, vectors_path = self._files(generation)
        with (
            replacing(places_path) as new_places,
            replacing(vectors_path) as new_vectors,
            new_places.open("wb") as places,
            new_vectors.open("wb") as vectors,
        ):
            for part in parts:
                entries.append(asdict(part.entry))
                places.write(part.places.tobytes())
                vectors.write(part.vectors.tobytes())
        with replacing(self.path / CATALOGUE) as temporary:
            temporary.write_text(json.dumps({"generation": generation, "recordings": entries}) + "\n")

    def _files(self, generation: str) -> tuple[Path, Path]:
        return self.path / f"{generation}.places", self.path / f"{generation}.vectors"

    def _part_path(self, name: str, fingerprint: str) -> Path:
        return self.path / "parts" / f"{digest(name, fingerprint)}.npz"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
            raise OtolithError(
                f"the embeddings in {self.path} are damaged ({error}): delete that folder and run "
                "`otolith agile start` again. The labels are kept elsewhere",
                "unreadable",
            ) from None
