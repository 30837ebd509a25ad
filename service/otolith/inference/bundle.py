"""A bundle is a folder, named after its model, with ONNX graphs and the card that describes them."""

import hashlib
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from otolith.errors import OtolithError, describe
from otolith.inference.card import CARD_FILE, Card

FORMAT_VERSION = Card.model_fields["format_version"].default
PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the bundles inside the package; a checkout keeps them at its top.
SHIPPED_MODELS = PACKAGE / "models" if (PACKAGE / "models").is_dir() else PACKAGE.parents[1] / "models"


@dataclass(frozen=True)
class Bundle:
    name: str
    path: Path
    card: Card


def find_bundles(folder: Path) -> dict[str, Path]:
    """The bundles directly inside a folder, by name."""
    cards = sorted(folder.glob(f"*/{CARD_FILE}"))
    return {card.parent.name: card.parent for card in cards if not card.parent.name.startswith(".")}


def load_bundle(name_or_path: str | os.PathLike[str]) -> Bundle:
    """A shipped model by name, or else the bundle in a folder, with its files checked against its card."""
    shipped = find_bundles(SHIPPED_MODELS)
    path = Path(shipped.get(name_or_path, name_or_path) if isinstance(name_or_path, str) else name_or_path)
    if not (path / CARD_FILE).is_file():
        raise OtolithError(
            f"{name_or_path} is neither a shipped model ({', '.join(shipped) or 'none found'}) "
            f"nor a folder with a {CARD_FILE}",
            "unknown_model",
        )
    path = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would lose the name of a linked folder
    card = _read_card(path)
    for name, checksum in card.sha256.items():
        if _sha256(_read(path, name)) != checksum:
            raise corrupt(path, f"{name} does not match its checksum")
    return Bundle(path.name, path, card)


def corrupt(path: Path, reason: str) -> OtolithError:
    return OtolithError(f"the bundle {path} is corrupt: {reason}", "bad_bundle")


def write_bundle(path: str | os.PathLike[str], files: dict[str, bytes], **card_fields: Any) -> Bundle:
    """Write the files and their card, in place of any bundle at `path`.

    The folder never holds part of a bundle. Files in it that the old card does not list are kept.
    """
    path = Path(path).resolve()
    checksums = {name: _sha256(content) for name, content in sorted(files.items())}
    card = Card(**{"version": "", **card_fields, "sha256": checksums})
    if not card.version:
        card = card.model_copy(update={"version": _sha256(card.model_dump_json().encode())[:12]})
    contents = {**files, CARD_FILE: card.model_dump_json(indent=2).encode() + b"\n"}
    others = check_destination(path)
    if clashes := sorted(other.name for other in others if other.name in contents):
        raise OtolithError(f"{path / clashes[0]} is not part of the bundle there, and would be overwritten")

    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=path.parent, prefix=f".{path.name}-"))
    new, old = staging / "new", staging / "old"
    try:
        new.mkdir()
        for name, content in contents.items():
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
    except BaseException:
        shutil.rmtree(staging)
        raise
    if path.exists():
        path.rename(old)
    new.rename(path)
    for other in others:
        (old / other.name).rename(other)
    shutil.rmtree(staging)
    return Bundle(path.name, path, card)


def check_destination(path: Path) -> list[Path]:
    """Refuse a path that is not new, an empty folder or a bundle. Returns what is there beside the bundle."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return []
    try:
        card = json.loads((path / CARD_FILE).read_bytes())
        owned = {CARD_FILE, *card["sha256"].keys(), *card["graphs"].values()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise OtolithError(f"{path} exists and is not a bundle: choose a new or empty folder") from None
    return [entry for entry in path.iterdir() if entry.name not in owned or entry.is_dir()]


def _read_card(path: Path) -> Card:
    try:
        return Card.model_validate_json(_read(path, CARD_FILE))
    except ValidationError as error:
        for finding in error.errors():
            if finding["loc"] == ("format_version",):
                raise OtolithError(
                    f"the bundle {path} has format version {finding['input']}, "
                    f"and this release of Otolith reads version {FORMAT_VERSION}",
                    "bad_bundle",
                ) from None
        raise corrupt(path, f"{CARD_FILE}: {describe(error)}") from None


def _read(path: Path, name: str) -> bytes:
    try:
        return (path / name).read_bytes()
    except OSError as error:
        raise corrupt(path, f"{name}: {error.strerror}") from None


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
