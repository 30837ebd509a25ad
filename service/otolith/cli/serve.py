"""`otolith serve`."""

from pathlib import Path
from typing import Annotated

import typer

from otolith.inference import Device


def serve(
    host: Annotated[str, typer.Option(envvar="OTOLITH_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="OTOLITH_PORT", min=0, max=65535, help="0 takes a free port.")
    ] = 3000,
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Serve the bundles in DIR beside the shipped ones.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="By default, one for each usable core.")] = None,
    device: Annotated[Device | None, typer.Option(help="By default, auto: CUDA if it is there.")] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Let anyone in. Otherwise, beyond loopback, set OTOLITH_TOKEN.")
    ] = False,
) -> None:
    """Serve the models over HTTP."""
    from otolith.api.server import run
    from otolith.api.settings import load_settings

    settings = load_settings(models=models, threads=threads, device=device, auth=False if no_auth else None)
    run(settings, host=host, port=port)
