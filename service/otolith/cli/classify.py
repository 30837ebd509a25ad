"""`otolith classify`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from otolith import DEFAULT_MODEL
from otolith.inference import Device


def classify(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Recordings, or folders to search for them.")
    ],
    model: Annotated[
        str, typer.Option(metavar="NAME|BUNDLE", help="A shipped model or a folder.")
    ] = DEFAULT_MODEL,
    output_format: Annotated[
        Literal["table", "json", "csv", "raven", "audacity"], typer.Option("--format", help="What to print.")
    ] = "table",
    channel: Annotated[
        int | None, typer.Option(help="One channel, from 1. By default, each of them.")
    ] = None,
    hop_s: Annotated[
        float | None, typer.Option(help="Seconds between segments. By default, one window.")
    ] = None,
    threshold: Annotated[
        list[str] | None, typer.Option(help="For all classes (0.7) or some (clicks=0.7,vessel=0.9).")
    ] = None,
    start_time: Annotated[
        str | None, typer.Option(help="When a single recording began, with its zone: 2024-05-01T12:00:00Z.")
    ] = None,
    device: Annotated[Device, typer.Option(help="Where the network runs.")] = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="By default, one for each usable core.")] = None,
) -> None:
    """Label recordings.

    A file that cannot be read is reported, the others are still labelled, and the exit status is 1.
    """
    import sys

    from otolith.cli.recordings import Run, expand
    from otolith.errors import OtolithError
    from otolith.inference.classifier import Classifier
    from otolith.inference.formats import WRITERS

    recordings = expand(paths)
    if len(recordings) > 1 and start_time:
        raise OtolithError(f"--start-time is the start of one recording, and {len(recordings)} were given")
    thresholds = ",".join(threshold) if threshold else None
    run = Run(
        Classifier(model, device, threads),
        {"channel": channel, "hop_s": hop_s, "threshold": thresholds, "start_time": start_time},
    )
    WRITERS[output_format](run.results(recordings), sys.stdout)
    if run.failures and len(recordings) > 1:
        raise OtolithError(f"{run.failures} of {len(recordings)} recordings could not be labelled")
    raise typer.Exit(bool(run.failures))
