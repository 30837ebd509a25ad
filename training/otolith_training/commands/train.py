"""`otolith train`, and the options that it shares with the other commands that train."""

from pathlib import Path
from typing import Annotated

import typer

from otolith.inference import Device
from otolith_training.crnn.settings import Precision, RecipeName, System, TrainSettings

TableArgument = Annotated[
    Path, typer.Argument(help="A segment table, or a folder of audio with Raven or Audacity files.")
]
OutOption = Annotated[Path, typer.Option(help="The bundle to write. Its folder's name names the model.")]
BaseOption = Annotated[
    str | None,
    typer.Option("--from", help="Fine-tune this model or bundle, keeping its network and front end."),
]
RecipeOption = Annotated[
    RecipeName, typer.Option(help="`paper` is the paper's front end and schedule, without augmentation.")
]
WidthOption = Annotated[float, typer.Option(min=0.01, max=8, help="Scales the kernels and GRU units.")]
EpochsOption = Annotated[
    int | None, typer.Option(min=1, help="Passes over the table.", show_default="by recipe")
]
StepsOption = Annotated[int | None, typer.Option(min=1, help="Batches to train on, in place of --epochs.")]
PretrainOption = Annotated[int, typer.Option(min=0, help="Batches of simulated scenes to train on first.")]
SimulationOption = Annotated[
    bool, typer.Option(help="Mix in simulated clicks, tonal, burst_pulses, vessel and sonar, if so named.")
]
HoldoutOption = Annotated[
    bool, typer.Option(help="Set a fifth of the groups aside to choose thresholds and measure quality.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32)]
PrecisionOption = Annotated[
    Precision, typer.Option(help="`auto` takes int8 where it is faster and passes the check against PyTorch.")
]
DeviceOption = Annotated[Device, typer.Option(help="Where to train.")]
CacheOption = Annotated[
    Path | None,
    typer.Option(envvar="OTOLITH_CACHE_DIR", help="Where to keep features.", show_default="the user's cache"),
]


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
