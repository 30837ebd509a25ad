"""`otolith train`."""

from pathlib import Path
from typing import Annotated

import typer

from otolith_training.commands.options import (
    BaseOption,
    CacheOption,
    DeviceOption,
    EpochsOption,
    HoldoutOption,
    OutOption,
    PrecisionOption,
    PretrainOption,
    RecipeOption,
    SeedOption,
    SimulationOption,
    StepsOption,
    TableArgument,
    WidthOption,
)
from otolith_training.crnn.settings import System, TrainSettings


def train(
    table: TableArgument,
    out: OutOption,
    base: BaseOption = None,
    system: Annotated[System, typer.Option(help="The network, unless --from gives it.")] = "compact",
    recipe: RecipeOption = "default",
    width: WidthOption = 1.0,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    pretrain_steps: PretrainOption = 0,
    simulation: SimulationOption = True,
    holdout: HoldoutOption = True,
    cross_validate: Annotated[
        int | None, typer.Option(min=2, help="Validate with this many folds instead, then train on all rows.")
    ] = None,
    min_bandwidth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS=HZ", help="The least bandwidth at which a class can be heard. Repeatable."
        ),
    ] = None,
    description: Annotated[str, typer.Option(help="A note for the model's card.")] = "",
    seed: SeedOption = 0,
    precision: PrecisionOption = "auto",
    device: DeviceOption = "auto",
    cache_dir: CacheOption = None,
    work_dir: Annotated[Path | None, typer.Option(help="Keep the checkpoints in this folder.")] = None,
) -> None:
    """Train or fine-tune a CRNN and write its bundle. After a kill, run the same command to resume."""
    from otolith_training.crnn.pipeline import train_bundle
    from otolith_training.data.table import read_table
    from otolith_training.evaluation.display import print_bundle

    settings = TrainSettings(
        system=system,
        recipe=recipe,
        width=width,
        base=base,
        epochs=epochs,
        steps=steps,
        pretrain_steps=pretrain_steps,
        simulation=simulation,
        holdout=holdout,
        cross_validate=cross_validate,
        seed=seed,
        precision=precision,
        device=device,
        min_bandwidth_hz=dict(map(_class_and_hz, min_bandwidth or [])),
        description=description,
        cache_dir=cache_dir,
    )
    print_bundle(train_bundle(read_table(table), out, settings, work_dir=work_dir))


def _class_and_hz(text: str) -> tuple[str, float]:
    name, _, hz = text.rpartition("=")
    if not name or not hz.isdecimal():
        raise typer.BadParameter(f"{text!r} should look like whistle=8000.", param_hint="--min-bandwidth")
    return name, float(hz)
