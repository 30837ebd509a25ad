"""Average precision of agile detectors after 150 labels, on folds that the labelling never saw.

    python benchmarks/agile_accuracy.py ../shared/data [--birdnet audio-model.tflite] [--out FOLDER]

Run r holds out fold r modulo the number of folds, and starts from the example that seed r picks.
"""

from pathlib import Path

import numpy as np
import typer
from platformdirs import user_cache_path

from otolith.progress import console
from otolith_training.agile.experiments.corpus import set_aside
from otolith_training.agile.experiments.curves import curves_csv, curves_png, mean_and_margin
from otolith_training.agile.experiments.loop import Plan
from otolith_training.agile.experiments.trial import Setup, run_trial
from otolith_training.data.table import read_table
from otolith_training.evaluation.display import print_table

TASKS = {"upcall": "upcalls", "toadfish": "fish", "meagre": "fish", "weakfish": "fish"}


def main(
    data: Path,
    birdnet: Path | None = None,
    runs: int = 6,
    seed: int = 0,
    out: Path | None = None,
    threads: int | None = None,
) -> None:
    setups = {"built-in": Setup()}
    if birdnet:
        setups["BirdNET, fitted"] = Setup(f"birdnet={birdnet}")
        paper = Plan(head="paper", strategy="logit")
        setups["BirdNET, unshifted, paper's head"] = Setup(f"birdnet={birdnet}", shift=False, plan=paper)
    curves = {target: {name: [] for name in setups} for target in TASKS}
    rows = []
    for name, setup in setups.items():
        precisions = np.empty((len(TASKS), runs))
        for task, (target, folder) in enumerate(TASKS.items()):
            table = read_table(data / folder / "segments.csv")
            folds = np.unique(table.groups)
            for run in range(runs):
                fold = folds[run % len(folds)]
                corpus, test = set_aside(table, groups=[fold])
                trial = run_trial(
                    corpus, target, setup, seed=seed + run, cache=user_cache_path("otolith"), threads=threads
                )
                points = trial.curve("held out", test)
                curves[target][name].append(points)
                precisions[task, run] = points[-1].figures["average_precision"]
                console.print(f"{target}, {fold}: AP {precisions[task, run]:.3f} with {trial.embedder}")
        cells = (mean_and_margin(values) for values in (*precisions, precisions.mean(axis=0)))
        rows.append([name, *(f"{mean:.3f} +/- {margin:.3f}" for mean, margin in cells)])
    print_table(["Embedder", *TASKS, "Mean"], rows)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for target, found in curves.items():
            (out / f"{target}.png").write_bytes(curves_png(found, target))
            (out / f"{target}.csv").write_bytes(curves_csv(found))


if __name__ == "__main__":
    typer.run(main)
