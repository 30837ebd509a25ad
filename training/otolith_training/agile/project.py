"""An agile project: a folder with the sounds that are sought, their labels and the corpus's embeddings."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from otolith.atomic import replacing
from otolith.audio.files import is_hidden
from otolith.errors import OtolithError, describe
from otolith.inference.card import FileName
from otolith_training.agile.bands import Band
from otolith_training.agile.labels import Labels

FORMAT_VERSION = 1
PROJECT_FILE = "project.json"


class Sound(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    embedder: str
    band: Band
    example: FileName
    """A copy of the example, in `examples/`."""
    origin: str
    """A digest of the example and the options that it came with."""


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    audio: str
    """The folder or URL to which recordings' names are relative."""
    sounds: dict[str, Sound] = {}


class Project:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.manifest = _read_manifest(path)
        self.labels = Labels(self.path / "labels.sqlite")

    @classmethod
    def create(cls, path: Path, audio: str) -> Self:
        """Open a project, making it if the folder is new or empty."""
        path.mkdir(parents=True, exist_ok=True)
        others = [entry for entry in path.iterdir() if not is_hidden(entry.name)]
        if others and not (path / PROJECT_FILE).exists():
            raise OtolithError(f"{path} is not an agile project and is not empty: choose a new folder")
        with _lock(path):
            if not (path / PROJECT_FILE).exists():
                _write_manifest(path, Manifest(audio=audio))
            return cls(path)

    @contextmanager
    def editing(self) -> Iterator[Manifest]:
        """The latest manifest, to change. Other processes wait, and an error leaves the file as it was."""
        with _lock(self.path):
            manifest = _read_manifest(self.path)
            yield manifest
            _write_manifest(self.path, manifest)
            self.manifest = manifest

    def sound(self, name: str) -> Sound:
        if name not in self.manifest.sounds:
            known = ", ".join(self.manifest.sounds) or "none"
            raise OtolithError(f"{self.path} has no sound named {name!r}: it has {known}")
        return self.manifest.sounds[name]

    def sound_names(self) -> list[str]:
        if not self.manifest.sounds:
            raise OtolithError(f"{self.path} has no sound yet: run `otolith agile start` with --example")
        return list(self.manifest.sounds)

    def add_example(self, wav: bytes) -> str:
        name = f"{hashlib.sha256(wav).hexdigest()[:16]}.wav"
        with replacing(self.example_path(name)) as temporary:
            temporary.write_bytes(wav)
        return name

    def example_path(self, name: str) -> Path:
        return self.path / "examples" / name

    def index_path(self, embedder_key: str) -> Path:
        return self.path / "embeddings" / embedder_key


def is_project(path: Path) -> bool:
    return (path / PROJECT_FILE).is_file()


def _lock(path: Path) -> FileLock:
    return FileLock(path / ".lock")


def _read_manifest(path: Path) -> Manifest:
    if not is_project(path):
        raise OtolithError(f"{path} is not an agile project: `otolith agile start --example` makes one")
    try:
        fields = json.loads((path / PROJECT_FILE).read_bytes())
        if (version := fields["format_version"]) != FORMAT_VERSION:
            raise OtolithError(
                f"the project {path} has format version {version}, "
                f"and this release of Otolith reads version {FORMAT_VERSION}"
            )
        return Manifest.model_validate(fields)
    except (ValueError, LookupError, TypeError) as error:
        reason = describe(error) if isinstance(error, ValidationError) else repr(error)
        raise OtolithError(f"{path / PROJECT_FILE} is damaged: {reason}") from None


def _write_manifest(path: Path, manifest: Manifest) -> None:
    with replacing(path / PROJECT_FILE) as temporary:
        temporary.write_text(json.dumps(manifest.model_dump(), indent=2) + "\n")
