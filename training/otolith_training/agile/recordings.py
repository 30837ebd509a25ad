"""A project names recordings by their path below its audio folder, so that the folder can move."""

from collections.abc import Sequence
from pathlib import Path

from otolith.errors import OtolithError
from otolith.ingest.sources import Recording, is_remote
from otolith.text import printable
from otolith_training.agile.project import Project


def adopt_audio(project: Project, root: str, recordings: Sequence[Recording]) -> None:
    """Follow recordings that have moved, but refuse another corpus, to which no label would apply."""
    if root == project.manifest.audio:
        return
    with project.editing() as manifest:
        labelled = {label.recording for name in manifest.sounds for label in project.labels.read(name)}
        if labelled and labelled.isdisjoint(printable(recording_name(root, each)) for each in recordings):
            raise OtolithError(
                f"{project.path} has labels on recordings in {manifest.audio}, and none of them, such as "
                f"{min(labelled)}, is in {root}. For other recordings, start a new project"
            )
        manifest.audio = root


def recording_url(root: str, name: str) -> str:
    folder, chained, rest = _split_root(root)
    return name if Path(name).is_absolute() else f"{folder}{name}{chained}{rest}"


def recording_name(root: str, recording: Recording) -> str:
    """Its path below the root. One behind a link that leaves the root keeps its full path."""
    folder, chained, rest = _split_root(root)
    if not recording.url.startswith(folder):
        return recording.url
    return recording.url.removeprefix(folder).removesuffix(chained + rest)


def _split_root(root: str) -> tuple[str, str, str]:
    folder, chained, rest = root.partition("::") if is_remote(root) else (root, "", "")
    return folder if folder.endswith("/") else f"{folder}/", chained, rest
