"""`otolith simulate`."""

from pathlib import Path
from typing import Annotated

import typer


def simulate(
    out: Annotated[Path, typer.Option(help="The folder for audio/ and segments.csv.", file_okay=False)],
    segments: Annotated[int, typer.Option(min=1, help="How many 3 s scenes to make.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same scenes.")] = 0,
) -> None:
    """Make simulated recordings with exact labels.

    They are at 96 kHz, and their labels are in a segment table.
    """
    from otolith.errors import OtolithError
    from otolith.progress import track
    from otolith_training.data.simulation.scenes import write_scenes
    from otolith_training.data.table_writer import write_table

    table_path = out / "segments.csv"
    if table_path.exists() and not (out / "audio" / "scene_00000.wav").exists():
        raise OtolithError(
            f"{table_path} was not made by a simulation and would be lost. Choose another --out."
        )
    write_table(write_scenes(out / "audio", track(range(segments), "Simulating"), seed=seed), table_path)
    typer.echo(f"Wrote {segments} simulated scenes and {table_path}")
