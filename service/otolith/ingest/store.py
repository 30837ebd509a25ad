"""The store: a folder of Parquet parts, with the cards, deployments and failures that explain them.

Every file in it is replaced whole and belongs to one recording, model or deployment, so any number of
processes can write to one store without a lock.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import pyarrow as pa

from otolith.atomic import replacing
from otolith.audio.files import is_hidden
from otolith.errors import OtolithError
from otolith.inference.card import Card
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Record, Rows, read_record, read_rows
from otolith.ingest.verdicts import Verdicts
from otolith.progress import warn

FORMAT_VERSION = 1
MARKER = "store.json"
ABANDONED_S = 3600


@dataclass(frozen=True)
class StoredModel:
    name: str
    card: Card
    records: list[Record]
    """By deployment, then start time, then URL."""

    @property
    def label(self) -> str:
        return f"{self.name}@{self.card.version}"


@dataclass(frozen=True, order=True)
class FailedFile:
    deployment: str
    url: str
    model: str
    cause: str
    message: str


class KnownDeployment(NamedTuple):
    deployment: Deployment
    roots: list[str]
    """The folders that it was ingested from."""


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def part_name(deployment: str, url: str, model: str) -> str:
    return f"{digest(deployment, url, model)}.parquet"


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.segments = self.path / "segments"
        try:
            version = json.loads((self.path / MARKER).read_bytes())["format_version"]
        except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
            raise OtolithError(f"{path} is not a store: `otolith ingest --out` makes one") from None
        if version != FORMAT_VERSION:
            raise OtolithError(
                f"the store {path} has format version {version}, "
                f"and this release of Otolith reads version {FORMAT_VERSION}"
            )
        self.verdicts = Verdicts(self.path / "verdicts.jsonl")

    @classmethod
    def create(cls, path: Path) -> Self:
        """Open a store for writing, making it if the folder is new or empty."""
        path.mkdir(parents=True, exist_ok=True)
        others = [entry for entry in path.iterdir() if not is_hidden(entry.name)]
        if not (path / MARKER).exists():  # looked for second, as another shard may be making the store
            if others:
                raise OtolithError(f"{path} is not a store and is not empty: choose a new folder")
            with replacing(path / MARKER) as temporary:
                temporary.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        store = cls(path)
        store.segments.mkdir(exist_ok=True)
        for leftover in path.glob(".*.tmp"):
            with suppress(FileNotFoundError):
                if time.time() - leftover.stat().st_mtime > ABANDONED_S:
                    leftover.unlink()
        return store

    def records(self, *, skip_damaged: bool = False) -> list[Record]:
        found = []
        for path in self.segments.glob("[!.]*.parquet"):
            try:
                with _reading(path), suppress(FileNotFoundError):  # another process may have just moved it
                    found.append(read_record(path))
            except OtolithError as error:
                if not skip_damaged:
                    raise
                warn(str(error))
        return sorted(found, key=lambda it: (it.deployment, not it.pieces, it.pieces[:1], it.url, it.model))

    def models(self, deployment: str | None = None) -> list[StoredModel]:
        """Each version of each model that has rows."""
        records = self.records()
        names = sorted({record.deployment for record in records})
        if deployment is not None and deployment not in names:
            raise OtolithError(f"the store has no deployment {deployment!r}: it has {', '.join(names)}")
        grouped: dict[tuple[str, str], list[Record]] = {}
        for record in records:
            if deployment in (None, record.deployment):
                grouped.setdefault((record.model, record.model_version), []).append(record)
        return [StoredModel(key[0], self.card(*key), grouped[key]) for key in sorted(grouped)]

    def model(self, name: str | None = None, deployment: str | None = None) -> StoredModel:
        """The model of this NAME or NAME@VERSION, or the only one."""
        models = self.models(deployment)
        if not models:
            raise OtolithError(f"the store {self.path} has no rows")
        chosen = [model for model in models if name in (None, model.name, model.label)]
        if len(chosen) != 1:
            choices = ", ".join(model.label for model in chosen or models)
            raise OtolithError(f"choose one of the store's models with --model: {choices}", "unknown_model")
        return chosen[0]

    def rows(self, record: Record) -> Rows:
        with _reading(self.segments / record.part):
            rows = read_rows(self.segments / record.part)
        if rows.record.model_version != record.model_version:
            raise OtolithError(f"{record.file} was just labelled by another model: let the ingestion finish")
        return rows

    def batches(self, records: Iterable[Record]) -> Iterator[Rows]:
        """The rows, one recording at a time."""
        return map(self.rows, records)

    def add_part(self, deployment: str, url: str, model: str, content: bytes) -> None:
        self.write(self.segments / part_name(deployment, url, model), content)
        self.clear_failure(deployment, url, model)

    def rename_part(self, old: str, new: str) -> None:
        (self.segments / old).replace(self.segments / new)

    def remove_part(self, part: str) -> None:
        (self.segments / part).unlink(missing_ok=True)

    def deployments(self) -> dict[str, KnownDeployment]:
        known = (
            KnownDeployment(Deployment(**it["deployment"]), it["roots"])
            for it in self.documents("deployments")
        )
        return {entry.deployment.name: entry for entry in known}

    def deployment(self, name: str) -> Deployment:
        known = self.deployments().get(name)
        return known.deployment if known else Deployment(name=name)

    def add_deployment(self, deployment: Deployment, root: str) -> None:
        known = self.deployments().get(deployment.name)
        roots = sorted({root, *(known.roots if known else [])})
        content = json.dumps({"deployment": deployment.model_dump(mode="json"), "roots": roots}, indent=2)
        self.write(self.path / "deployments" / f"{digest(deployment.name)}.json", content.encode() + b"\n")

    def card(self, name: str, version: str) -> Card:
        with _reading(path := self._card_path(name, version)):
            return Card.model_validate_json(path.read_bytes())

    def add_card(self, name: str, card: Card) -> None:
        path = self._card_path(name, card.version)
        if path.exists() and self.card(name, card.version).classes != card.classes:
            raise OtolithError(f"the store has {name}@{card.version} with other classes: change the version")
        self.write(path, card.model_dump_json(indent=2).encode() + b"\n")

    def failures(self) -> list[FailedFile]:
        return sorted(FailedFile(**fields) for fields in self.documents("failures"))

    def add_failure(self, failure: FailedFile) -> None:
        path = self._failure_path(failure.deployment, failure.url, failure.model)
        self.write(path, json.dumps(asdict(failure)).encode() + b"\n")

    def clear_failure(self, deployment: str, url: str, model: str) -> None:
        self._failure_path(deployment, url, model).unlink(missing_ok=True)

    def documents(self, folder: str) -> Iterator[Any]:
        """The JSON files in one of the store's folders."""
        for path in (self.path / folder).glob("[!.]*.json"):
            with _reading(path), suppress(FileNotFoundError):
                yield json.loads(path.read_bytes())

    def write(self, path: Path, content: bytes) -> None:
        with replacing(path, self.path) as temporary:
            temporary.write_bytes(content)

    def _card_path(self, name: str, version: str) -> Path:
        return self.path / "cards" / f"{quote(name, safe='')}@{quote(version, safe='')}.json"

    def _failure_path(self, deployment: str, url: str, model: str) -> Path:
        return self.path / "failures" / f"{digest(deployment, url, model)}.json"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise OtolithError(
            f"cannot read {path} ({error}). If it is damaged, delete it and run `otolith ingest` again",
            "unreadable",
        ) from None
