"""`otolith agile`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from otolith_training.commands import agile_experiments
from otolith_training.commands.options import (
    DEFAULT_PORT,
    BandOption,
    BrowserOption,
    EmbedderOption,
    PortOption,
)

ProjectArgument = Annotated[Path, Argument(metavar="DIR", help="A folder that `otolith agile start` made.")]
app = typer.Typer(
    name="agile",
    help="Build a detector from one example of a sound.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def start(
    audio: Annotated[str, Argument(metavar="AUDIO", help="A folder, a quoted glob, or a URL.")],
    project: Annotated[Path, Option(metavar="DIR", help="A new folder, or a project to add to.")],
    example: Annotated[
        Path | None, Option(metavar="FILE", help="A clip of the sound. Without it, new files are taken in.")
    ] = None,
    at: Annotated[
        tuple[float, float] | None,
        Option(metavar="START END", help="Where in FILE the sound is, in seconds."),
    ] = None,
    channel: Annotated[int, Option(min=1, help="The example's channel.")] = 1,
    name: Annotated[str, Option(help="The sound's name, and its class in the detector.")] = "target",
    embedder: EmbedderOption = "builtin",
    band: BandOption = None,
    window_s: Annotated[float | None, Option(help="By default, fitted to the example.")] = None,
    fit: Annotated[bool, Option(help="With --no-fit, the embedder hears the audio as it is.")] = True,
    like: Annotated[
        str | None, Option(metavar="SOUND", help="Share the embedder, band and embeddings of another sound.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Files at once. By default, one for each core.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Do share I of N, counting from 0.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Work on a Dask cluster.")] = None,
) -> None:
    """Embed recordings, for the sound in an example.

    A rerun does only what is left, new or changed. The exit status is 1 if any file could not be read.
    """
    from otolith.ingest.runner import Runner
    from otolith.ingest.sources import Shard
    from otolith_training.agile.examples import Example, Fitting
    from otolith_training.agile.start import start_project
    from otolith_training.agile.summaries import print_indexed

    fitting = Fitting(embedder, band, window_s, fit, like)
    if not example and (fitting != Fitting() or at or channel != 1 or name != "target"):
        raise typer.BadParameter("is needed to add or change a sound", param_hint="--example")
    share = Shard.parse(shard) if shard else None
    sought = Example(example, name, at, channel, fitting) if example else None
    with Runner(jobs, scheduler) as runner:
        done = list(start_project(project, audio, sought, runner, share))
    print_indexed(done, project, is_shard=bool(shard))
    raise typer.Exit(any(each.failures for each in done))


@app.command()
def label(project: ProjectArgument, port: PortOption = DEFAULT_PORT, browser: BrowserOption = True) -> None:
    """Label windows, train and review the detector, in the browser."""
    from functools import partial

    from otolith_training.agile.page.server import Workspace, serve
    from otolith_training.agile.project import Project
    from otolith_training.agile.project_desk import ProjectDesk

    opened = Project(project)
    serve(
        Workspace(opened.path.resolve().name, opened.sound_names(), partial(ProjectDesk, opened)),
        port,
        browser,
    )


@app.command()
def export(
    project: ProjectArgument,
    out: Annotated[Path | None, Option(metavar="BUNDLE", help="Write the detector here.")] = None,
    labels: Annotated[Path | None, Option(metavar="DIR", help="Write Raven tables and clips here.")] = None,
    sound: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable. By default, all.")] = None,
    threshold: Annotated[
        float | None, Option(min=1e-6, max=1, help="A score, in place of the review's.")
    ] = None,
) -> None:
    """Write the detector as a bundle, the labels as Raven tables and clips, or both."""
    from otolith_training.agile.detector_export import export_detector
    from otolith_training.agile.label_export import check_empty, export_labels
    from otolith_training.agile.project import Project
    from otolith_training.agile.project_desk import ProjectDesk
    from otolith_training.agile.summaries import print_detector

    if not (out or labels):
        raise typer.BadParameter("say what to write", param_hint="--out or --labels")
    opened = Project(project)
    desks = [ProjectDesk(opened, name) for name in dict.fromkeys(sound or opened.sound_names())]
    if labels:
        check_empty(labels)
    if out:
        print_detector(desks, *export_detector(desks, out, threshold))
    if labels:
        export_labels(desks, labels)
        print(f"Wrote {sum(len(desk.marks) for desk in desks):,} labels to {labels}")


app.command()(agile_experiments.simulate)
app.command()(agile_experiments.compare)
