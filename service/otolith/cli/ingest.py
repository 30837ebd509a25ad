"""`otolith ingest`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from otolith import DEFAULT_MODEL
from otolith.inference import Device

INTERRUPTED = 130


def ingest(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A folder, a quoted glob, or a URL such as s3://bucket/x.")
    ],
    out: Annotated[Path, Option(metavar="STORE", help="A new folder, or a store to add to.")],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|BUNDLE", help=f"Repeat for several. By default, {DEFAULT_MODEL}."),
    ] = None,
    channel: Annotated[int | None, Option(help="One channel, from 1. By default, each of them.")] = None,
    hop_s: Annotated[float | None, Option(help="Seconds between segments. By default, one window.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="Leave out files, as '*.sud'.")] = None,
    prune: Annotated[bool, Option("--prune", help="Remove the rows of excluded and deleted files.")] = False,
    deployment: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with any of the next nine values.")
    ] = None,
    name: Annotated[str | None, Option(help="The deployment's name. By default, the folder's.")] = None,
    site: Annotated[str | None, Option(help="The site's name.")] = None,
    latitude: Annotated[float | None, Option(help="Degrees north.")] = None,
    longitude: Annotated[float | None, Option(help="Degrees east.")] = None,
    zone: Annotated[str | None, Option(help="The recorder's, for times that mark none: UTC, -08:00.")] = None,
    name_pattern: Annotated[str | None, Option(help="The time in other names: %d%m%y-%H%M.")] = None,
    in_water: Annotated[str | None, Option(metavar="TIME", help="With a zone: 2024-05-01T12:00Z.")] = None,
    out_of_water: Annotated[str | None, Option(metavar="TIME", help="Likewise.")] = None,
    skip_s: Annotated[float | None, Option(help="Seconds at each file's start that are not effort.")] = None,
    watch: Annotated[bool, Option("--watch", help="Keep labelling files as they arrive.")] = False,
    poll_s: Annotated[float, Option(min=0.01, help="With --watch, the pause between listings.")] = 5,
    settle_s: Annotated[float, Option(min=0, help="With --watch, how long a file must not change.")] = 10,
    server: Annotated[str | None, Option(metavar="URL", help="Score through `otolith serve`.")] = None,
    retries: Annotated[int, Option(min=0, help="With --server, retries of each request.")] = 6,
    shard: Annotated[str, Option(metavar="I/N", help="Do share I of N, counting from 0.")] = "0/1",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Work on a Dask cluster.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Files at once. By default, one for each core.")] = None,
    device: Annotated[Device, Option(help="Where the network runs.")] = "auto",
) -> None:
    """Label a deployment's recordings into a store.

    A rerun does only what is new or changed. The exit status is 1 while any failure is outstanding.
    """
    import signal

    from otolith.cli.ingest_summary import print_summary
    from otolith.inference.options import parse_options
    from otolith.ingest.deployment import read_deployment
    from otolith.ingest.pipeline import Ingestion
    from otolith.ingest.request import Request
    from otolith.ingest.runner import Runner
    from otolith.ingest.sources import Shard

    place = {"name": name, "site": site, "latitude": latitude, "longitude": longitude}
    clock = {"zone": zone, "name_pattern": name_pattern, "skip_s": skip_s}
    values = place | clock | {"in_water": in_water, "out_of_water": out_of_water}
    request = Request(
        source,
        out,
        models=model or [DEFAULT_MODEL],
        options=parse_options({"channel": channel, "hop_s": hop_s}),
        deployment=read_deployment(deployment) if deployment else None,
        overrides={key: value for key, value in values.items() if value is not None},
        exclude=exclude or [],
        shard=Shard.parse(shard),
        server=server,
        retries=retries,
        device=device,
        watch=watch,
        prune=prune,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Runner(jobs, scheduler) as runner:
        ingestion = Ingestion(request, runner)
        try:
            if watch:
                ingestion.watch(poll_s=poll_s, settle_s=settle_s)
            ingestion.run()
        except KeyboardInterrupt:
            if not watch:
                raise typer.Exit(INTERRUPTED) from None
        finally:
            print_summary(summary := ingestion.summary())
    raise typer.Exit(bool(summary.failures))
