"""`otolith distill`."""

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
    SeedOption,
    SimulationOption,
    StepsOption,
    WidthOption,
)
from otolith_training.crnn.settings import TrainSettings


def distill(
    teacher: Annotated[str, typer.Argument(help="The model or bundle to learn from.")],
    out: OutOption,
    audio: Annotated[
        list[Path] | None, typer.Argument(exists=True, help="Unlabelled recordings, or folders of them.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(help="Labelled segments. The teacher fills in their blanks.")
    ] = None,
    base: BaseOption = None,
    width: WidthOption = 1.0,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    simulation: SimulationOption = True,
    holdout: HoldoutOption = True,
    seed: SeedOption = 0,
    precision: PrecisionOption = "auto",
    device: DeviceOption = "auto",
    cache_dir: CacheOption = None,
) -> None:
    """Train a compact model to give the scores of a slower one."""
    from otolith.inference.classifier import Classifier
    from otolith_training.crnn.distillation import distill_bundle, shared_window_s
    from otolith_training.data.table import read_table
    from otolith_training.evaluation.display import print_bundle

    settings = TrainSettings(
        base=base,
        width=width,
        epochs=epochs,
        steps=steps,
        simulation=simulation,
        holdout=holdout,
        seed=seed,
        precision=precision,
        device=device,
        cache_dir=cache_dir,
    )
    classifier = Classifier(teacher)
    labelled = read_table(table, window_s=shared_window_s(classifier)) if table else None
    print_bundle(distill_bundle(classifier, labelled, audio or [], out, settings))
