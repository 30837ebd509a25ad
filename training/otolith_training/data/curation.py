"""The paper's stepwise choice of a more balanced subset, for any list of classes."""

from dataclasses import dataclass

import numpy as np

from otolith.errors import OtolithError
from otolith_training.data.segments import SegmentTable

STEPS = (
    "rare combinations",
    "each class without the dominant one",
    "classes that occur with the dominant one",
    "the dominant class",
    "ambient",
)
_RARE_SHARE = 0.01  # of the segments that hold any class


@dataclass(frozen=True)
class Curation:
    steps: np.ndarray  # for each row, the index in STEPS of the step that chose it, or -1
    per_class: int
    ambient: int
    dominant: str

    @property
    def kept(self) -> np.ndarray:
        return self.steps >= 0


def ambient_rows(labels: np.ndarray) -> np.ndarray:
    """Rows in which some class is known to be absent, and none to be present."""
    return ~(labels == 1).any(axis=1) & (labels == 0).any(axis=1)


def curate(
    table: SegmentTable,
    seasons: np.ndarray,
    *,
    per_class: int | None = None,
    ambient: int | None = None,
    dominant: str | None = None,
    seed: int = 0,
) -> Curation:
    """Choose about `per_class` segments of each class and `ambient` of none, keeping each one's seasons.

    The defaults give the proportions of the paper's curated set: common classes get twice the count of the
    rarest, and ambient noise about half of that. `dominant` is by default the most common class.
    """
    present, is_ambient = table.labels == 1, ambient_rows(table.labels)
    counts = present.sum(axis=0)
    if not counts.any():
        raise OtolithError("No class is present in any segment, so there is nothing to balance.")
    dominant = dominant or table.classes[counts.argmax()]
    table.require_classes([dominant])
    per_class = 2 * int(counts[counts > 0].min()) if per_class is None else per_class
    ambient = -(-per_class // 2) if ambient is None else ambient

    season_rows = [np.flatnonzero(seasons == season) for season in np.unique(seasons)]
    quotas = np.column_stack([_apportion(per_class, season_rows, column) for column in present.T])
    ambient_quotas = _apportion(ambient, season_rows, is_ambient)
    rare = _in_rare_combination(present)
    rng = np.random.default_rng(seed)
    steps = np.full(len(table), -1)
    for rows, quota, ambient_quota in zip(season_rows, quotas, ambient_quotas, strict=True):
        rows = rng.permutation(rows)
        # Of rows that are otherwise equal, those with fewer unknown cells teach more.
        rows = rows[np.argsort(np.isnan(table.labels[rows]).sum(axis=1), kind="stable")]
        steps[rows] = _choose_events(present[rows], rare[rows], quota, counts, table.classes.index(dominant))
        steps[rows[is_ambient[rows]][:ambient_quota]] = STEPS.index("ambient")
    return Curation(steps, per_class, ambient, dominant)


def _choose_events(
    present: np.ndarray, rare: np.ndarray, quota: np.ndarray, counts: np.ndarray, dominant: int
) -> np.ndarray:
    """The first four steps, for one season whose rows are in order of preference."""
    steps = np.full(len(present), -1)
    others = [column for column in np.argsort(counts, kind="stable") if column != dominant]
    plan = (
        (rare, others),
        (~present[:, dominant], others),
        (present[:, dominant], others),
        (present[:, dominant], [dominant]),
    )
    for step, (eligible, columns) in enumerate(plan):
        for column in columns:
            lacking = quota - present[steps >= 0].sum(axis=0)
            pool = np.flatnonzero(eligible & present[:, column] & (steps < 0))
            # First the rows that swell no class that is full, and of those, the ones that serve most classes.
            swells, serves = present[pool][:, lacking <= 0].sum(axis=1), present[pool].sum(axis=1)
            order = np.lexsort((-serves, swells)) if step == 2 else np.argsort(swells, kind="stable")
            steps[pool[order][: max(lacking[column], 0)]] = step
    return steps


def _in_rare_combination(present: np.ndarray) -> np.ndarray:
    _, combination, sizes = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    return (present.sum(axis=1) > 1) & (sizes[combination.ravel()] <= _RARE_SHARE * present.any(axis=1).sum())


def _apportion(total: int, season_rows: list[np.ndarray], members: np.ndarray) -> np.ndarray:
    """Share `total` among the seasons in proportion to their members, by largest remainders."""
    sizes = np.array([members[rows].sum() for rows in season_rows])
    if total >= sizes.sum():
        return sizes
    quotas, remainders = np.divmod(total * sizes, sizes.sum())
    quotas[np.argsort(-remainders, kind="stable")[: total - quotas.sum()]] += 1
    return quotas
