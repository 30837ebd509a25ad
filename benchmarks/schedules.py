"""Compare optimisers and learning-rate schedules: the compact network, the same simulated scenes for each.

python benchmarks/schedules.py TABLE [--steps 500]

TABLE's real segments are only scored, never trained on.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from otolith_training.crnn.loop import Run, fit
from otolith_training.crnn.recipes import recipe_for
from otolith_training.crnn.settings import TrainSettings
from otolith_training.crnn.trainer import Trainer
from otolith_training.data.table import read_table
from otolith_training.evaluation.metrics import quality

DEFAULT, PAPER = recipe_for(TrainSettings()), recipe_for(TrainSettings(recipe="paper"))
SCHEDULES = {
    "Adam, the paper's staircase": replace(DEFAULT, optimisers=PAPER.optimisers, rate=PAPER.rate),
    "Adam, the default's trapezoid": replace(DEFAULT, optimisers=PAPER.optimisers),
    "Muon and AdamW, trapezoid (the default)": DEFAULT,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    table, steps = read_table(arguments.table), arguments.steps
    rows = np.arange(len(table))

    print("| Schedule | Last training loss | mAP on real segments |\n| --- | --- | --- |")
    for name, recipe in SCHEDULES.items():
        with tempfile.TemporaryDirectory() as folder:
            trainer = Trainer(table, TrainSettings(), Path(folder))
            network, scenes = (
                trainer.starting_network(),
                trainer.examples(rows[:0], steps=steps, real_share=0),
            )
            run = Run(name, recipe, steps, False, 0, torch.device("cpu"), Path(folder, "run.ckpt"))
            loss = fit(network, scenes, run)[-1]["training_loss"]
        found = quality(table, trainer.score(network, rows), 0.5, method=name)
        print(f"| {name} | {loss:.3f} | {found.mean_average_precision:.3f} |", flush=True)


if __name__ == "__main__":
    main()
