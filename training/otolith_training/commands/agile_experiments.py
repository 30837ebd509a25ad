"""`otolith agile simulate` and `otolith agile compare`."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from otolith.errors import OtolithError
from otolith.inference import Device
from otolith.progress import console
from otolith_training.agile.choices import HeadName, Ratio, Strategy
from otolith_training.commands.options import (
    BandOption,
    CacheOption,
    EmbedderOption,
    OutOption,
    SeedOption,
    TableArgument,
    ThreadsOption,
)

if TYPE_CHECKING:
    from otolith_training.data.segments import SegmentTable

TEST, DEPLOYMENT = "test", "other deployment"
CURVES_CSV, CURVES_PNG = "curves.csv", "curves.png"
Fitting = Literal["fitted", "unshifted"]

TargetOption = Annotated[str, typer.Option(help="The class to detect.")]
BudgetOption = Annotated[int, typer.Option(min=2, help="How many labels to ask for, counting the example.")]
TestGroupOption = Annotated[
    list[str] | None, typer.Option(help="Set this group aside for testing. May be repeated.")
]
TestShareOption = Annotated[
    float, typer.Option(min=0, max=0.9, help="Or set aside this share of the files, at random.")
]
DeploymentOption = Annotated[
    Path | None, typer.Option(help="Also test on this table, from another place or time.")
]
WindowOption = Annotated[float, typer.Option(help="Seconds in a window, if TABLE is a folder.")]


def simulate(
    table: TableArgument,
    target: TargetOption,
    out: OutOption,
    budget: BudgetOption = 150,
    seed: SeedOption = 0,
    embedder: EmbedderOption = "builtin",
    band: BandOption = None,
    fit: Annotated[bool, typer.Option(help="Fit the embedder to the band. The paper does not.")] = True,
    head: Annotated[HeadName, typer.Option(help="What learns from the embeddings.")] = "default",
    strategy: Annotated[Strategy, typer.Option(help="How each round picks its windows.")] = "default",
    logit: Annotated[float, typer.Option(help="Where --strategy logit samples.")] = 0.0,
    ratio: Annotated[Ratio | None, typer.Option(help="A quota of positive to negative labels.")] = None,
    test_group: TestGroupOption = None,
    test_share: TestShareOption = 0.0,
    deployment: DeploymentOption = None,
    efficientnet: Annotated[
        Path | None, typer.Option(help="Also train EfficientNet-B0 on the labels, as this bundle.")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="For EfficientNet-B0.")] = 128,
    device: Annotated[Device, typer.Option(help="Where to train EfficientNet-B0.")] = "auto",
    window: WindowOption = 3.0,
    cache_dir: CacheOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Play a labelling session from a table, which gives only the labels that are asked for."""
    from otolith.inference.bundle import check_destination
    from otolith_training.agile.experiments import curves
    from otolith_training.agile.experiments.loop import Plan
    from otolith_training.agile.experiments.trial import Setup, run_trial, score_bundle
    from otolith_training.caching import cache_folder

    check_destination(out)
    if efficientnet:
        from otolith_training.agile.experiments.efficientnet import train_efficientnet

        if efficientnet.resolve() == out.resolve():
            raise OtolithError("--efficientnet and --out must name different bundles.")
        check_destination(efficientnet)
    corpus, tests = _tables(table, target, test_group, test_share, deployment, window, seed)
    setup = Setup(embedder, fit, band, Plan(budget, head, strategy, logit, ratio))
    cache = cache_folder(cache_dir)
    trial = run_trial(corpus, target, setup, seed=seed, cache=cache, threads=threads)
    console.print(f"Embedder: {trial.embedder}")
    points = trial.validation_curve() + [point for test in tests.items() for point in trial.curve(*test)]
    found = {trial.embedder.name: [points]}
    files = {CURVES_CSV: curves.curves_csv(found), CURVES_PNG: curves.curves_png(found, target)}
    bundles = [trial.write(out, tests.get(TEST), files)]
    if efficientnet:
        bundles.append(
            train_efficientnet(trial.labelled, efficientnet, epochs=epochs, seed=seed, device=device)
        )
        found["EfficientNet-B0"] = [[score_bundle(bundles[1], trial, *test) for test in tests.items()]]
    curves.print_final(found)
    if not tests:
        print("\nValidation scores flatter a detector. For a fair figure, use --test-group or --test-share.")
    print("\nThose figures are at the paper's threshold of 0.5.")
    for bundle in bundles:
        print(f"Wrote {bundle.path}, with a threshold of {bundle.card.thresholds[0]:.2f}")


def compare(
    table: TableArgument,
    target: TargetOption,
    out: Annotated[Path, typer.Option(help=f"A folder for {CURVES_CSV} and {CURVES_PNG}.")],
    embedders: Annotated[
        str, typer.Option(metavar="NAME,...", help="Each as for `agile start --embedder`.")
    ] = "builtin",
    bands: Annotated[
        str, typer.Option(metavar="fitted,unshifted", help="With band fitting, or without.")
    ] = "fitted",
    heads: Annotated[
        str, typer.Option(metavar="default,paper", help="What learns from the embeddings.")
    ] = "default",
    strategies: Annotated[
        str, typer.Option(metavar="default,tail-onset,extremities,logit", help="How rounds pick windows.")
    ] = "default",
    ratios: Annotated[
        str, typer.Option(metavar="none,1:1,1:2,1:5", help="Quotas of positive to negative labels.")
    ] = "none",
    budget: BudgetOption = 150,
    runs: Annotated[int, typer.Option(min=1, help="Each starts from another example.")] = 6,
    seed: SeedOption = 0,
    test_group: TestGroupOption = None,
    test_share: TestShareOption = 0.2,
    deployment: DeploymentOption = None,
    window: WindowOption = 3.0,
    cache_dir: CacheOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Simulate every combination of the listed choices, from the same examples, and plot the curves."""
    from otolith_training.agile.embedders import check_embedder_name
    from otolith_training.agile.experiments import curves
    from otolith_training.agile.experiments.loop import Plan
    from otolith_training.agile.experiments.trial import Point, Setup, run_trial
    from otolith_training.caching import cache_folder

    axes = (
        [check_embedder_name(name) for name in _listed(embedders)],
        _listed(bands, get_args(Fitting)),
        _listed(heads, get_args(HeadName)),
        _listed(strategies, get_args(Strategy)),
        _listed(ratios, ("none", *get_args(Ratio))),
    )
    corpus, tests = _tables(table, target, test_group, test_share, deployment, window, seed)
    if not tests:
        raise OtolithError("A comparison needs a test set: give --test-group, --test-share or --deployment.")
    out.mkdir(parents=True, exist_ok=True)
    cache = cache_folder(cache_dir)
    found: dict[str, list[list[Point]]] = {}
    for choices in product(*axes):
        embedder, fitting, head, strategy, ratio = choices
        setup = Setup(
            embedder,
            fitting == "fitted",
            plan=Plan(budget, head, strategy, ratio=None if ratio == "none" else ratio),
        )
        shown = (Path(embedder.partition("=")[0]).stem, *choices[1:])
        variant = ", ".join(name for name, axis in zip(shown, axes, strict=True) if len(axis) > 1) or shown[0]
        if variant in found:
            variant += f" ({len(found) + 1})"
        found[variant] = []
        for run in range(runs):
            trial = run_trial(corpus, target, setup, seed=seed + run, cache=cache, threads=threads)
            console.print(f"{variant}, run {run + 1} of {runs}: {trial.embedder}")
            found[variant].append([point for test in tests.items() for point in trial.curve(*test)])
    (out / CURVES_CSV).write_bytes(curves.curves_csv(found))
    (out / CURVES_PNG).write_bytes(curves.curves_png(found, target))
    curves.print_final(found)
    print(f"\nWrote {out / CURVES_PNG} and {out / CURVES_CSV}")


def _listed(text: str, allowed: tuple[str, ...] | None = None) -> list[Any]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if allowed and (unknown := [name for name in names if name not in allowed]):
        raise OtolithError(f"{unknown[0]!r} is not one of {', '.join(allowed)}.")
    return names


def _tables(
    table: Path,
    target: str,
    groups: list[str] | None,
    share: float,
    deployment: Path | None,
    window_s: float,
    seed: int,
) -> tuple["SegmentTable", dict[str, "SegmentTable"]]:
    """The corpus, and the test sets by name."""
    from otolith.progress import warn
    from otolith_training.agile.experiments.corpus import set_aside, target_labels
    from otolith_training.data.table import read_table

    corpus, test = set_aside(
        read_table(table, window_s=window_s), groups=groups or [], share=share, seed=seed
    )
    tests = {TEST: test} if len(test) else {}
    if deployment:
        tests[DEPLOYMENT] = read_table(deployment, window_s=window_s)
    for name, rows in tests.items():
        if not {0, 1} <= set(target_labels(rows, target)):
            advice = " Try another --seed, a larger --test-share or a --test-group." if name == TEST else ""
            fault = f"The {name} set lacks rows with {target}, or rows without it, so it gives no figures."
            warn(fault + advice)
    return corpus, tests
