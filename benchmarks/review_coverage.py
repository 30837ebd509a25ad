"""How often the review's 95% intervals hold the truth, and how wide they are, on simulated scores.

Each run plays a whole review as the page does, in batches, and takes the figures at the threshold that
the review itself chose.

    python benchmarks/review_coverage.py [--runs 200] [--verdicts 200]
"""

import argparse
from typing import NamedTuple

import numpy as np

from otolith_training.agile.estimates import Findings, best_threshold, findings
from otolith_training.agile.survey import Survey
from otolith_training.evaluation.display import print_table

BATCH = 20


class Corpus(NamedTuple):
    name: str
    windows: int
    prevalence: float
    separation: float
    """Between the mean scores of positives and negatives, in the negatives' standard deviations."""
    hidden: float = 0
    """The share of positives that score like negatives."""
    trained_on: int = 0
    """Windows near the boundary that were labelled before the review."""


CORPORA = [
    Corpus("30% of 1,000", 1000, 0.3, 3),
    Corpus("30% of 1,000, 150 labelled before", 1000, 0.3, 3, trained_on=150),
    Corpus("30% of 20,000, weak detector", 20_000, 0.3, 1.5),
    Corpus("10% of 20,000", 20_000, 0.1, 3.5),
    Corpus("10% of 20,000, a fifth unheard", 20_000, 0.1, 4, hidden=0.2),
    Corpus("3% of 20,000", 20_000, 0.03, 4),
    Corpus("1% of 20,000", 20_000, 0.01, 4),
    Corpus("1% of 20,000, weak detector", 20_000, 0.01, 2.5),
    Corpus("0.1% of 100,000, a fifth unheard", 100_000, 0.001, 5, hidden=0.2),
]


def play(corpus: Corpus, verdicts: int, rng: np.random.Generator) -> tuple[Findings, dict[str, float]]:
    """A review's findings, and the true figures."""
    truth = rng.random(corpus.windows) < corpus.prevalence
    heard = truth & (rng.random(corpus.windows) >= corpus.hidden)
    scores = rng.normal(corpus.separation * heard, 1 + 0.3 * heard).astype(np.float32)
    survey = Survey(scores, rng.random(corpus.windows))
    reviewed: dict[int, float] = {}
    threshold = corpus.separation / 2
    nearest = np.argsort(np.abs(scores - threshold))[: corpus.trained_on].tolist()
    known = {window: float(truth[window]) for window in nearest}
    for _ in range(verdicts // BATCH):
        reviewed |= {
            window: float(truth[window]) for window in survey.draw(BATCH, reviewed, known, threshold)
        }
        sample = survey.sample(reviewed, known)
        threshold = best_threshold(survey, sample) or threshold
    found = findings(survey, sample, threshold, by_band=False)
    flagged = scores >= found.threshold
    return found, {
        "precision": truth[flagged].mean(),
        "recall": flagged[truth].mean(),
        "positives": truth.sum(),
    }


def measure(corpus: Corpus, runs: int, verdicts: int) -> list[str]:
    rng = np.random.default_rng(0)
    played = [play(corpus, verdicts, rng) for _ in range(runs)]
    cells = [corpus.name, f"{np.mean([found.recall.value is not None for found, _ in played]):.0%}"]
    for name in ("precision", "recall", "positives"):
        rows = [(getattr(found, name), truth[name]) for found, truth in played]
        covered = np.mean([each.low <= true <= each.high for each, true in rows])
        widths = [
            (each.high - each.low) / (true if name == "positives" else 1)
            for each, true in rows
            if each.value is not None
        ]
        cells += [f"{covered:.1%}", f"{np.median(widths):.2f}" if widths else "-"]
    errors = np.mean([found.precision.value - truth["precision"] for found, truth in played])
    return [*cells, f"{errors:+.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--verdicts", type=int, default=200)
    options = parser.parse_args()
    print_table(
        (
            "Positive windows",
            "Recall determined",
            *("Precision: covered", "width", "Recall: covered", "width", "Count: covered", "width / truth"),
            "Precision's bias",
        ),
        [measure(corpus, options.runs, options.verdicts) for corpus in CORPORA],
    )


if __name__ == "__main__":
    main()
