"""Making a project, or bringing one up to date."""

from collections.abc import Iterator
from pathlib import Path

from otolith.ingest.runner import Runner
from otolith.ingest.sources import Shard, list_recordings, source_root
from otolith_training.agile.examples import Example, add_sound, prepare
from otolith_training.agile.indexing import Indexed, update_indexes
from otolith_training.agile.project import Project
from otolith_training.agile.recordings import adopt_audio


def start_project(
    path: Path, audio: str, example: Example | None, runner: Runner, shard: Shard | None = None
) -> Iterator[Indexed]:
    """The audio and the example are checked before anything is written."""
    root, own = source_root(audio), f"{path.resolve()}/"
    recordings = [each for each in list_recordings(audio) if not each.url.startswith(own)]
    if example:
        like = example.fitting.like
        prepared = prepare(example, Project(path).sound(like) if like else None)
    project = Project.create(path, root) if example else Project(path)
    adopt_audio(project, root, recordings)
    if example:
        add_sound(project, example.name, prepared)
    return update_indexes(project, recordings, runner, shard)
