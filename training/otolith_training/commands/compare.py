"""`otolith compare`."""

import platform
from pathlib import Path
from typing import Annotated, get_args

import typer

from otolith_training.commands.options import (
    CacheOption,
    DeviceOption,
    EpochsOption,
    HoldoutOption,
    MeanOverOption,
    PrecisionOption,
    PretrainOption,
    RecipeOption,
    SeedOption,
    SimulationOption,
    StepsOption,
    TableArgument,
    WidthOption,
    class_names,
)
from otolith_training.crnn.settings import System, TrainSettings


def compare(
    table: TableArgument,
    out: Annotated[Path, typer.Option(help="The HTML report. Its JSON is written beside it.")] = Path(
        "report.html"
    ),
    systems: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SYSTEM,...",
            help="Each may change the shared settings: compact,cmlc:width=0.25:steps=500.",
            show_default=",".join(get_args(System)),
        ),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="No group is divided between folds.")] = 4,
    mean_over: MeanOverOption = None,
    recipe: RecipeOption = "default",
    width: WidthOption = 1.0,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    pretrain_steps: PretrainOption = 0,
    simulation: SimulationOption = True,
    holdout: HoldoutOption = True,
    seed: SeedOption = 0,
    precision: PrecisionOption = "auto",
    device: DeviceOption = "auto",
    cache_dir: CacheOption = None,
    work_dir: Annotated[
        Path | None,
        typer.Option(help="Where finished folds are kept.", show_default="the report's name, .runs"),
    ] = None,
) -> None:
    """Cross-validate systems and write a report. Run it again to resume, or to add a system."""
    import numpy as np

    from otolith_training.crnn.comparison.cross_validation import cross_validate
    from otolith_training.crnn.comparison.report import write_report
    from otolith_training.crnn.comparison.results import compare_systems
    from otolith_training.crnn.comparison.summary import print_comparison
    from otolith_training.crnn.comparison.system_specs import parse_systems
    from otolith_training.data.splits import stratified_folds
    from otolith_training.data.table import read_table

    if out.suffix.lower() not in {".html", ".htm"} or out.is_dir():
        raise typer.BadParameter("must be a file whose name ends in .html", param_hint="--out")
    shared = TrainSettings(
        recipe=recipe,
        width=width,
        epochs=epochs,
        steps=steps,
        pretrain_steps=pretrain_steps,
        simulation=simulation,
        holdout=holdout,
        seed=seed,
        precision=precision,
        device=device,
        cache_dir=cache_dir,
    )
    settings = parse_systems(systems or get_args(System), shared)
    segments = read_table(table)
    segments = segments.subset(~np.isnan(segments.labels).all(axis=1))
    segments.require_classes(class_names(mean_over) or [])
    assigned = stratified_folds(segments, folds, seed=seed)
    out.parent.mkdir(parents=True, exist_ok=True)
    results = {
        name: cross_validate(segments, assigned, own, work_dir or out.with_suffix(".runs"), name=name)
        for name, own in settings.items()
    }
    comparison = compare_systems(
        segments,
        assigned,
        results,
        name=table.resolve().name,
        machine=f"{platform.system()} {platform.machine()}",
        mean_over=class_names(mean_over),
        seed=seed,
    )
    write_report(comparison, out)
    print_comparison(comparison)
    print(f"\nWrote {out} and {out.with_suffix('.json')}")
