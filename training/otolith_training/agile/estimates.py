"""Precision, recall and the number of positive windows in a whole corpus, from a review by score band.

Within a band, the windows without a verdict are filled in from a Polya urn that holds the band's sample.
An urn of one colour would claim certainty, so each end of an interval adds one contrary verdict where it
weighs most, as Fay and Feuer's interval does for a weighted sum of counts. Unsure verdicts count against
each end too. Nothing is assumed about how the scores are distributed.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy.ndimage import gaussian_filter1d

from otolith_training.agile.survey import FIRST_LOOKS, Sample, Survey

LEVEL = 0.95
DRAWS = 2000
UNSEEN = 3  # a sample with no positives leaves room for about three: the rule of three
LEAST_WORTHWHILE_SHARE = 0.25
NOTABLE_KNOWN_SHARE = 0.25
SMOOTHING = 0.1  # in verdicts, as a share of the positive ones


class Estimate(BaseModel):
    """A figure with its 95% interval. `value` is None where the review bounds it on one side only."""

    value: float | None
    low: float
    high: float

    def describe(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


class ScoreBand(BaseModel):
    lowest_score: float
    windows: int
    reviewed: int
    targets: int
    precision: Estimate | None
    """Of all the windows from this band upwards."""


class Findings(BaseModel):
    """The figures are None until every band has been looked at."""

    threshold: float
    detections: int
    windows: int
    reviewed: int
    known_targets: int
    """Positive windows that were not drawn at random, such as those that the detector was trained on."""
    bands: list[ScoreBand]
    precision: Estimate | None = None
    recall: Estimate | None = None
    positives: Estimate | None = None


@dataclass(frozen=True)
class _Strata:
    """Counts in each of some score ranges. `targets`, `others` and `unsure` are of the random sample."""

    windows: np.ndarray
    targets: np.ndarray
    others: np.ndarray
    unsure: np.ndarray
    seen_targets: np.ndarray
    seen_unsure: np.ndarray
    unseen: np.ndarray

    @classmethod
    def count(cls, survey: Survey, sample: Sample, edges: np.ndarray) -> "_Strata":
        stratum = np.searchsorted(edges, sample.scores, side="right") - 1
        target, other, unsure = sample.answers == 1, sample.answers == 0, np.isnan(sample.answers)
        kinds = target & sample.drawn, other & sample.drawn, unsure & sample.drawn, target, unsure
        targets, others, unsures, seen_targets, seen_unsure, seen = (
            np.bincount(stratum[rows], minlength=len(edges)) for rows in (*kinds, slice(None))
        )
        windows = survey.sizes_between(edges)
        return cls(windows, targets, others, unsures, seen_targets, seen_unsure, windows - seen)

    @property
    def sampled(self) -> np.ndarray:
        return self.targets + self.others + self.unsure

    @property
    def weights(self) -> np.ndarray:
        """How many unseen windows one more verdict would stand for."""
        return self.unseen / (self.sampled + 1)

    @property
    def shares(self) -> np.ndarray:
        """The share of targets; NaN without a sample. Unsure counts as half."""
        return (self.targets + self.unsure / 2) / np.where(self.sampled, self.sampled, np.nan)

    def totals(self, shares: np.ndarray) -> np.ndarray:
        return self.seen_targets + self.seen_unsure / 2 + self.unseen * np.nan_to_num(shares)

    def simulate(self, part: np.ndarray, rng: np.random.Generator, *, high: bool) -> np.ndarray:
        """Draws of the number of positives in a part of the strata, leaning high or low."""
        contrary = (self.sampled == 0) | (np.arange(len(part)) == np.argmax(self.weights * part))
        doubt = self.unsure + contrary
        hits, misses = (self.targets + doubt, self.others) if high else (self.targets, self.others + doubt)
        urns = rng.beta(hits[part] + 1e-9, misses[part] + 1e-9, (DRAWS, part.sum()))
        seen = self.seen_targets + high * self.seen_unsure
        return np.asarray(rng.binomial(self.unseen[part], urns).sum(axis=1) + seen[part].sum())


def is_complete(survey: Survey, sample: Sample) -> bool:
    """Whether every band has been looked at."""
    bands = _Strata.count(survey, sample, survey.edges)
    return bool(((bands.sampled >= FIRST_LOOKS) | (bands.unseen == 0)).all())


def best_threshold(survey: Survey, sample: Sample) -> float | None:
    """The threshold of the highest estimated F1, or None before the review can tell.

    F1 peaks where the share of targets falls to half of that F1. The share is not followed below a quarter,
    because one lucky verdict in a huge band would drag the threshold down to it. Verdicts are smoothed over
    their neighbours first: a threshold that fits the sample's accidents would flatter its own figures.
    """
    if not is_complete(survey, sample) or not (sample.answers == 1).any():
        return None
    bands = _Strata.count(survey, sample, survey.edges)
    weights = 1 + sample.drawn * (bands.unseen / np.maximum(bands.sampled, 1))[survey.band_of(sample.scores)]
    scores, level = np.unique(-sample.scores, return_inverse=True)
    windows = np.bincount(level, weights)
    shares = np.bincount(level, weights * np.nan_to_num(sample.answers, nan=0.5)) / windows
    found = np.cumsum(windows * shares)
    worthwhile = max(np.max(found / (windows.cumsum() + found[-1])), LEAST_WORTHWHILE_SHARE)
    smoothed = gaussian_filter1d(shares, SMOOTHING * shares.sum(), mode="nearest")
    last = np.argmax(np.cumsum(windows * (smoothed - worthwhile)))
    return float(-scores[last : last + 2].mean())


def findings(survey: Survey, sample: Sample, threshold: float, *, by_band: bool = True) -> Findings:
    """What the review says of the windows that score `threshold` or more."""
    threshold = float(survey.edges.dtype.type(threshold))
    bands = _Strata.count(survey, sample, survey.edges)
    complete = is_complete(survey, sample)
    rng = np.random.default_rng(0)
    rows = [
        ScoreBand(
            lowest_score=edge,
            windows=bands.windows[band],
            reviewed=bands.sampled[band],
            targets=bands.targets[band],
            precision=_figures(bands, bands.shares, survey.edges >= edge, rng)["precision"]
            if complete and by_band
            else None,
        )
        for band, edge in enumerate(survey.edges)
    ]
    edges = np.union1d(survey.edges, np.maximum(survey.edges[:1], threshold))
    strata = _Strata.count(survey, sample, edges)
    # The threshold divides a band. A side of it that has no sample takes the whole band's share.
    shares = np.where(strata.sampled, strata.shares, bands.shares[survey.band_of(edges)])
    return Findings(
        threshold=threshold,
        detections=strata.windows[edges >= threshold].sum(),
        windows=strata.windows.sum(),
        reviewed=sample.drawn.sum(),
        known_targets=((sample.answers == 1) & ~sample.drawn).sum(),
        bands=rows[::-1],
        **(_figures(strata, shares, edges >= threshold, rng) if complete else {}),
    )


def _figures(
    strata: _Strata, shares: np.ndarray, above: np.ndarray, rng: np.random.Generator
) -> dict[str, Estimate | None]:
    totals = strata.totals(shares)
    hits, detections = totals[above].sum(), strata.windows[above].sum()
    few_hits, many_hits, few_missed, many_missed = (
        strata.simulate(part, rng, high=high) for part in (above, ~above) for high in (False, True)
    )
    # Recall is out of reach where as many positives as were found could hide between two sampled windows.
    bounded = UNSEEN * (strata.weights * ~above).max() <= hits and totals.sum() > 0
    least_recall = few_hits / np.maximum(few_hits + many_missed, 1)
    most_recall = np.where(few_missed, many_hits / np.maximum(many_hits + few_missed, 1), 1)
    return {
        "precision": _estimate(hits / detections, few_hits / detections, many_hits / detections)
        if detections
        else None,
        "recall": _estimate(hits / totals.sum() if bounded else None, least_recall, most_recall),
        "positives": _estimate(
            totals.sum() if bounded else None, few_hits + few_missed, many_hits + many_missed
        ),
    }


def _estimate(value: float | None, low_draws: np.ndarray, high_draws: np.ndarray) -> Estimate:
    low, high = np.quantile(low_draws, (1 - LEVEL) / 2), np.quantile(high_draws, (1 + LEVEL) / 2)
    if value is not None:
        low, high = min(low, value), max(high, value)
    return Estimate(value=value, low=low, high=high)


def summary(found: Findings) -> list[str]:
    """The figures as sentences."""
    if not (found.recall and found.positives):
        return [f"The review has {found.reviewed} verdicts, and has not yet looked at every score band."]
    lines = [f"Precision {found.precision.describe('.2f')}."] if found.precision else []
    if found.recall.value is None:
        lines += [
            f"Recall is not determined (at most {found.recall.high:.2f}): the sound is too rare for "
            f"{found.reviewed} verdicts to bound what was missed.",
            f"At least {found.positives.low:,.0f} of {found.windows:,} windows hold the sound.",
        ]
    else:
        lines += [
            f"Recall {found.recall.describe('.2f')}.",
            f"{found.positives.describe(',.0f')} of {found.windows:,} windows hold the sound.",
        ]
    if found.known_targets > NOTABLE_KNOWN_SHARE * (found.positives.value or found.positives.low):
        lines.append(
            f"{found.known_targets:,} of them were labelled outside the review. "
            "If the model was trained on those, expect less of it on other recordings."
        )
    return lines
