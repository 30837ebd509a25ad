import numpy as np
import pytest

from otolith.errors import OtolithError
from otolith_training.data.overlap import OverlapRule

NAN = np.nan


def label(present, possible=(), **options):
    rule = OverlapRule(**options)
    return rule.label(rule.edges(9), np.reshape(present, (-1, 2)), np.reshape(possible, (-1, 2)))


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([], [0, 0, 0]),
        ([(1, 1.01)], [1, 0, 0]),
        ([(3, 6)], [0, 1, 0]),
        ([(3, 3)], [0, 1, 0]),
        ([(2.9, 3.1)], [1, 1, 0]),
        ([(2.9, 3.3)], [NAN, 1, 0]),
        ([(2.4, 8)], [NAN, 1, 1]),  # exactly a fifth of the first window
        ([(2.3, 8)], [1, 1, 1]),
        ([(2.6, 8), (2.6, 9)], [NAN, 1, 1]),  # time that two annotations share counts once
        ([(0, 3.4), (5.6, 9)], [1, 1, 1]),
        ([(8.9, 40), (50, 60)], [0, 0, NAN]),
    ],
)
def test_the_overlap_rule(spans, expected):
    np.testing.assert_array_equal(label(spans), expected)
    np.testing.assert_array_equal(label(spans, edges_absent=True), np.nan_to_num(expected))


def test_a_possible_sound_hides_absence_but_not_presence():
    np.testing.assert_array_equal(label([(1, 2)], [(2, 4)], edges_absent=True), [1, NAN, 0])


def test_the_rule_agrees_with_counting_tenths_of_a_second():
    rng = np.random.default_rng(0)
    for _ in range(300):
        starts = rng.integers(0, 90, rng.integers(1, 5))
        spans = np.column_stack([starts, starts + rng.choice([1, 2, 7, 12, 45], len(starts))])
        inside = ((spans[:, :1] <= np.arange(90)) & (np.arange(90) < spans[:, 1:])).reshape(-1, 3, 30)
        holds_half = (2 * inside.sum(axis=2) >= np.diff(spans)).any(axis=0)
        covered = inside.any(axis=0).sum(axis=1)
        expected = np.where(holds_half | (covered > 6), 1, np.where(covered, NAN, 0))
        np.testing.assert_array_equal(label(spans / 10), expected)


@pytest.mark.parametrize(
    ("duration_s", "edges"), [(6, [0, 3, 6]), (6.9, [0, 3, 6]), (7, [0, 3, 6, 7]), (0.4, [0, 0.4])]
)
def test_a_short_tail_gets_no_window_but_a_short_recording_does(duration_s, edges):
    assert OverlapRule().edges(duration_s).tolist() == edges


@pytest.mark.parametrize("options", [{"window_s": 0}, {"window_s": NAN}, {"min_event_share": 50}])
def test_absurd_settings_are_refused(options):
    with pytest.raises(OtolithError):
        OverlapRule(**options)
