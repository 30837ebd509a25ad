"""Raven and Audacity files: one over all the recordings, or one for each."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from otolith.errors import OtolithError
from otolith.inference.selections import FileEvents, write_audacity, write_raven
from otolith.ingest.detections import Detections
from otolith.ingest.parts import Record

WRITERS = {"raven": write_raven, "audacity": write_audacity}
SUFFIXES = {"raven": ".Table.1.selections.txt", "audacity": ".txt"}


def write_joined(detections: Detections, kind: str, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as out:
        WRITERS[kind](_files(detections), out)


def write_each(detections: Detections, kind: str, folder: Path, *, overwrite: bool) -> None:
    """The recordings' folders are mirrored. Files that are there may be an analyst's work."""
    paths = [folder / f"{name}{SUFFIXES[kind]}" for name in _names(detections.model.records)]
    if not overwrite and (taken := next(filter(Path.exists, paths), None)):
        raise OtolithError(f"{taken} exists: choose another folder, or give --overwrite")
    for path, file in zip(paths, _files(detections), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as out:
            WRITERS[kind]([file], out)


def _files(detections: Detections) -> Iterator[FileEvents]:
    for rows, positive in detections:
        record, events = rows.record, detections.events(rows, positive)
        yield FileEvents(record.url, record.sample_rate, record.channels, record.duration_s, events)


def _names(records: list[Record]) -> list[str]:
    """Relative paths without their suffixes, unless that would make two of them the same."""
    paths = [
        [part.replace(":", "") for part in re.split(r"[/\\]", record.url) if part not in ("", ".", "..")]
        for record in records
    ]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071 - of lists
    names = ["/".join(parts[shared:]) for parts in paths]
    if len(set(names)) < len(names):  # two deployments came back on the same disk
        folders = (re.sub(r"\W", "_", record.deployment) for record in records)
        names = [f"{folder}/{name}" for folder, name in zip(folders, names, strict=True)]
    stems = [name.rpartition(".")[0] or name for name in names]
    uses = Counter(stem.casefold() for stem in stems)
    return [stem if uses[stem.casefold()] == 1 else name for stem, name in zip(stems, names, strict=True)]
