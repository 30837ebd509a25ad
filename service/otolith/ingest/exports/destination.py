"""Where an export or report may be written, and what its reader should know is missing from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from otolith.atomic import replacing
from otolith.audio.files import SUFFIXES
from otolith.errors import OtolithError
from otolith.ingest.problems import clock_problems, failed_files
from otolith.ingest.store import MARKER, Store, StoredModel
from otolith.progress import warn
from otolith.text import printable


def check_destination(store: Store, path: Path) -> None:
    own = [store.path / name for name in (MARKER, "segments", "cards", "deployments", "failures")]
    if any(path.resolve().is_relative_to(it.resolve()) for it in [*own, store.verdicts.path]):
        raise OtolithError(f"{path} is part of the store: choose another --out")
    if path.suffix.lower() in SUFFIXES:
        raise OtolithError(f"{path} is named like a recording: choose another --out")


@contextmanager
def writing(store: Store, path: Path) -> Iterator[Path]:
    """A path to write to. An earlier file is replaced only by a complete one."""
    check_destination(store, path)
    if path.is_dir():
        raise OtolithError(f"{path} is a folder: --out must name a file")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    with replacing(path.resolve()) as temporary:
        yield temporary


def warn_of_omissions(store: Store, model: StoredModel) -> None:
    deployments = {record.deployment for record in model.records}
    failures = [it for it in store.failures() if it.deployment in deployments and it.model == model.name]
    if failed := failed_files(failures, model.records):
        warn(f"{len(failed)} file(s) failed, such as {failed[0][0]}: {failed[0][1]}")
    for problem, urls in clock_problems(model.records).items():
        warn(f"{len(urls)} file(s), such as {printable(urls[0])}, {problem}")
