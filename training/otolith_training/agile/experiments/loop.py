"""The labelling loop, with an oracle for the person. It learns no label that it has not asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, takewhile
from typing import NamedTuple

import numpy as np

from otolith.errors import OtolithError
from otolith_training.agile.choices import HeadName, Ratio, Strategy
from otolith_training.agile.heads import Head, background_rows, fit_head
from otolith_training.agile.sampling import distances, labels_per_positive, pick, quota, smallest

ROUND_LABELS = 10
# Under a quota, a round looks at up to this many offered windows for each label, then as many at random.
LOOKS_PER_LABEL = 10

Oracle = Callable[[int], float]  # a row's label: 1, 0, or NaN for unsure


@dataclass(frozen=True)
class Plan:
    budget: int = 150
    """Labels, counting the example and the unsure. Under a `ratio`, only those that are kept."""
    head: HeadName = "default"
    strategy: Strategy = "default"
    logit: float = 0.0
    """Where the strategy `logit` samples."""
    ratio: Ratio | None = None

    def totals(self) -> list[int]:
        """The number of labels after each round. Under a ratio, those of the paper's Table 1."""
        steps: Iterator[int] = count(ROUND_LABELS, ROUND_LABELS)
        if self.ratio:
            per_positive = labels_per_positive(self.ratio)
            steps = (per_positive * n for n in chain(range(5, 25, 5), (25, 50, 75), count(100, 50)))
        return [*takewhile(lambda total: total < self.budget, steps), self.budget]


class Round(NamedTuple):
    total: int  # the labels that the plan allowed
    looked_at: int
    rows: np.ndarray
    labels: np.ndarray
    head: Head


def play(
    embeddings: np.ndarray, example: int, oracle: Oracle, plan: Plan, *, seed: int, bands: int = 1
) -> Iterator[Round]:
    """Start from one positive row with a similarity search, then label what each new head asks for."""
    background = embeddings[background_rows(len(embeddings), seed=seed)]
    rng = np.random.default_rng(seed)
    answers, passed_over, head = {example: 1.0}, set[int](), None

    def candidates(n: int) -> np.ndarray:
        exclude = np.fromiter(answers, int)
        if head is not None:
            logits = head.logits(embeddings)
            return pick(
                logits, embeddings, n, exclude=exclude, strategy=plan.strategy, logit=plan.logit, seed=seed
            )
        if len(answers) > 1:  # all that resembles the example was the target, and the head needs others
            return smallest(rng.random(len(embeddings)), n, exclude=exclude)
        if plan.head == "paper":
            return smallest(distances(embeddings, embeddings[example]), n, exclude=exclude)
        costs = distances(embeddings, embeddings[example], metric="cosine", background=background)
        return smallest(costs, n, exclude=exclude)

    for total in plan.totals():
        if plan.ratio is None:
            answers |= {row: oracle(row) for row in candidates(total - len(answers)).tolist()}
        else:
            kept = list(answers.values())
            positives, negatives = quota(plan.ratio, total)
            wanted = {1.0: positives - kept.count(1), 0.0: negatives - kept.count(0)}
            looks = LOOKS_PER_LABEL * sum(wanted.values())
            offered = candidates(looks)
            anywhere = smallest(rng.random(len(embeddings)), looks, exclude=np.r_[offered, list(answers)])
            for row in (*offered.tolist(), *anywhere.tolist()):
                if not any(wanted.values()):
                    break
                if wanted.get(label := oracle(row)):
                    wanted[label] -= 1
                    answers[row] = label
                else:
                    passed_over.add(row)
        rows = np.array([row for row, label in answers.items() if not np.isnan(label)])
        labels = np.array([answers[row] for row in rows], np.int8)
        if plan.head == "default" or not labels.all():
            head = fit_head(embeddings[rows], labels, background, method=plan.head, seed=seed, bands=bands)
            yield Round(total, len(passed_over | answers.keys()), rows, labels, head)
    if head is None:
        raise OtolithError("No window was labelled as another sound, and the paper's head needs some.")
