import numpy as np
import pytest
from sklearn.metrics import accuracy_score, average_precision_score, hamming_loss

from data.tables import make_table
from otolith.errors import OtolithError
from otolith_training.evaluation.metrics import choose_thresholds, paired_difference, quality
from otolith_training.evaluation.ranking import Ranking

NAN = np.nan


def noisy(seed, n_rows=300, separation=0.3):
    """Labels, and scores with many ties."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((n_rows, 3)) < [0.5, 0.2, 0.1]).astype(np.float32)
    return labels, (separation * labels + (1 - separation) * rng.random(labels.shape)).round(2)


def test_figures_worked_by_hand():
    table = make_table([[1, 0], [1, NAN], [0, 1], [0, 0], [NAN, NAN], [1, 1]])
    scores = np.float32([[0.9, 0.1], [0.4, 0.9], [0.5, 0.7], [0.1, 0.3], [0.9, 0.9], [0.8, NAN]])
    found = quality(table, scores, [0.5, 0.7], method="by hand")
    assert (found.segments, found.accuracy, found.exact_match) == (5, 6 / 8, 3 / 5)
    a, b = found.classes.values()
    assert (a.positives, a.negatives, a.precision, a.recall) == (3, 2, 2 / 3, 2 / 3)
    assert a.false_alarms_per_hour == pytest.approx(600)
    assert a.average_precision == pytest.approx((1 + 1 + 3 / 4) / 3)
    assert (b.positives, b.negatives, b.average_precision, b.recall) == (1, 2, 1, 1)
    assert found.mean_average_precision == pytest.approx(23 / 24)


@pytest.mark.parametrize("seed", range(5))
def test_figures_agree_with_scikit_learn(seed):
    labels, scores = noisy(seed)
    found = quality(make_table(labels, np.arange(300) % 9), scores, 0.5, method="")
    assert found.accuracy == pytest.approx(1 - hamming_loss(labels, scores >= 0.5))
    assert found.exact_match == pytest.approx(accuracy_score(labels, scores >= 0.5))
    expected = average_precision_score(labels, scores, average=None)
    assert [each.average_precision for each in found.classes.values()] == pytest.approx(expected)


def test_weighting_groups_equals_repeating_their_rows():
    labels, scores = noisy(0)
    groups, weights = np.arange(300) % 7, np.random.default_rng(0).integers(0, 4, (7, 20))
    found = Ranking(labels[:, 1], scores[:, 1], groups, 7).average_precision(weights.astype(float))
    resamples = [np.repeat(np.arange(300), column[groups]) for column in weights.T]
    assert found == pytest.approx(
        [average_precision_score(labels[rows, 1], scores[rows, 1]) for rows in resamples]
    )


def test_intervals_count_groups_not_rows():
    labels, scores = noisy(0, n_rows=60)

    def interval(copies, groups, seed=0):
        table = make_table(np.tile(labels, (copies, 1)), groups)
        found = quality(table, np.tile(scores, (copies, 1)), 0.5, method="", seed=seed)
        return found.mean_average_precision_interval

    once = interval(1, np.arange(60))
    assert interval(16, np.arange(960) % 60) == pytest.approx(once)
    assert np.ptp(interval(16, np.arange(960))) == pytest.approx(np.ptp(once) / 4, rel=0.3)
    assert interval(1, np.arange(60), seed=1) != once
    assert interval(1, np.zeros(60)) is None


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    truth = average_precision_score(*noisy(99, n_rows=100_000))
    covered = 0
    for seed in range(40):
        labels, scores = noisy(seed)
        found = quality(make_table(labels, np.arange(300) % 50), scores, 0.5, method="")
        low, high = found.mean_average_precision_interval
        covered += low <= truth <= high
    assert covered >= 34


def test_two_groups_with_a_class_each_give_no_interval_of_the_mean():
    table = make_table([[1, 0], [0, 0], [0, 1], [0, 0]], np.array([0, 0, 1, 1]))
    found = quality(table, np.array([[0.4, 0], [0.6, 0], [0, 0.9], [0, 0]]), 0.5, method="")
    assert (found.mean_average_precision, found.mean_average_precision_interval) == (0.75, None)


def test_what_the_data_cannot_say_is_null():
    table = make_table([[0, 1, NAN, 1], [0, 1, NAN, 0], [0, 1, NAN, 0]])
    found = quality(table, np.full((3, 4), 0.2), 0.5, method="")
    assert [each.average_precision for each in found.classes.values()] == [
        None,
        None,
        None,
        pytest.approx(1 / 3),
    ]
    assert found.classes["d"].average_precision_interval is None
    assert (found.classes["a"].recall, found.classes["a"].precision) == (None, None)
    assert found.classes["b"].false_alarms_per_hour is None
    nothing = quality(table, np.full((3, 4), NAN), 0.5, method="")
    assert (nothing.segments, nothing.accuracy, nothing.mean_average_precision) == (0, None, None)


def test_the_mean_can_be_restricted_to_named_classes():
    labels, scores = noisy(0)
    found = quality(make_table(labels), scores, 0.5, method="", mean_over=["c", "a"])
    assert found.mean_average_precision == pytest.approx(
        average_precision_score(labels[:, ::2], scores[:, ::2])
    )
    with pytest.raises(OtolithError, match="No class named 'z'"):
        quality(make_table(labels), scores, 0.5, method="", mean_over=["z"])


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    labels, scores = noisy(0)
    table, better = make_table(labels, np.arange(300) % 30), scores + 0.03 * labels
    gain = paired_difference(table, better, scores)
    expected = average_precision_score(labels, better) - average_precision_score(labels, scores)
    assert gain.estimate == pytest.approx(expected)
    assert 0 < gain.interval[0] < gain.estimate < gain.interval[1]
    assert gain.estimate < np.ptp(quality(table, scores, 0.5, method="").mean_average_precision_interval) / 2


def test_pairing_uses_only_cells_that_both_systems_scored():
    labels, scores = noisy(0)
    partial = np.where(np.arange(300)[:, None] < 100, NAN, scores)
    same = paired_difference(make_table(labels), scores, partial)
    assert (same.estimate, same.interval) == (0, (0, 0))


def threshold(positives, negatives):
    labels = np.float32([1] * len(positives) + [0] * len(negatives) + [NAN, 1])
    return choose_thresholds(labels[:, None], np.float32([*positives, *negatives, 0.3, NAN])[:, None])[0]


def test_thresholds_leave_a_half_only_as_far_as_the_data_support():
    assert threshold([], [0.9] * 50) == threshold([0.1] * 50, []) == 0.5
    assert threshold([1.0] * 50, [0.0] * 50) == 0.5
    assert threshold([0.05], [0.001] * 500) == pytest.approx(0.5, abs=0.05)
    assert 0.001 < threshold([0.05] * 50, [0.001] * 500) < 0.05
    assert 0.8 < threshold([0.99] * 50, [0.8] * 500) < 0.99


def test_with_much_data_the_threshold_nearly_maximises_f1():
    rng = np.random.default_rng(0)
    positives, negatives = rng.beta(3, 6, 1000), rng.beta(1, 20, 4000)

    def f1(at):
        return 2 * (positives >= at).sum() / ((positives >= at).sum() + (negatives >= at).sum() + 1000)

    assert f1(threshold(positives, negatives)) > max(map(f1, positives)) - 0.01 > f1(0.5)
