"""The review by score band, against whole corpora whose truth is known."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score, precision_score, recall_score

from otolith_training.agile.estimates import best_threshold, findings, summary
from otolith_training.agile.survey import Survey, shuffle_keys


def corpus(windows, prevalence, seed=0, separation=3.0):
    rng = np.random.default_rng(seed)
    truth = rng.random(windows) < prevalence
    scores = rng.normal(separation * truth).astype(np.float32)
    return truth, scores, Survey(scores, rng.random(windows))


def review(survey, truth, verdicts, known=None, threshold=1.5):
    reviewed, known = {}, known or {}
    for count in verdicts // 4, verdicts - verdicts // 4:
        reviewed |= {row: float(truth[row]) for row in survey.draw(count, reviewed, known, threshold)}
        threshold = best_threshold(survey, survey.sample(reviewed, known)) or threshold
    return reviewed, findings(survey, survey.sample(reviewed, known), threshold, by_band=False)


def test_a_review_of_every_window_gives_the_exact_figures():
    truth, scores, survey = corpus(400, 0.2)
    _, found = review(survey, truth, 400)
    flagged = scores >= found.threshold
    expected = precision_score(truth, flagged), recall_score(truth, flagged), truth.sum()
    for estimate, value in zip((found.precision, found.recall, found.positives), expected, strict=True):
        assert (estimate.low, estimate.value, estimate.high) == pytest.approx([value] * 3)
    assert (
        f1_score(truth, flagged) > max(f1_score(truth, scores >= cut) for cut in np.arange(0, 3, 0.1)) - 0.03
    )


@pytest.mark.parametrize("targets", [0, 3, 25, 40])
def test_with_one_band_the_interval_is_clopper_and_pearsons(targets):
    survey = Survey(np.zeros(100_000, np.float32), np.arange(100_000))
    reviewed = {row: float(row < targets) for row in survey.draw(40, {}, {}, 0)}
    precision = findings(survey, survey.sample(reviewed, {}), 0).precision
    assert precision.value == pytest.approx(targets / 40)
    assert (precision.low, precision.high) == pytest.approx(
        stats.binomtest(targets, 40).proportion_ci(), abs=0.015
    )


def test_intervals_cover_the_truth_at_the_threshold_that_the_review_chose():
    covered, widths = [], []
    for seed in range(60):
        truth, scores, survey = corpus(3000, 0.2, seed, separation=2.5)
        _, found = review(survey, truth, 200)
        flagged = scores >= found.threshold
        true = truth[flagged].mean(), flagged[truth].mean(), truth.sum()
        estimates = found.precision, found.recall, found.positives
        covered.append([each.low <= value <= each.high for each, value in zip(estimates, true, strict=True)])
        widths.append([each.high - each.low for each in estimates[:2]])
    assert np.mean(covered, axis=0).min() >= 0.88
    assert np.mean(widths, axis=0).max() < 0.3


def test_a_very_rare_sound_has_a_precision_but_no_recall():
    truth, scores, survey = corpus(200_000, 0.0005, separation=5)
    reviewed, found = review(survey, truth, 200, threshold=3.5)
    assert np.mean(scores[list(reviewed)] > np.quantile(scores, 0.99)) > 0.5
    assert found.precision.low <= truth[scores >= found.threshold].mean() <= found.precision.high
    assert found.precision.high - found.precision.low < 0.2
    assert found.recall.value is found.positives.value is None
    assert truth.sum() / 2 < found.positives.low <= truth.sum()
    assert "Recall is not determined" in summary(found)[1]


def test_one_positive_in_a_huge_band_does_not_drag_the_threshold_down():
    truth, scores, survey = corpus(200_000, 0.0005, separation=5)
    reviewed, found = review(survey, truth, 200, threshold=3.5)
    for row in sorted(reviewed, key=scores.__getitem__)[:60:10]:
        assert best_threshold(survey, survey.sample(reviewed | {row: 1.0}, {})) > found.threshold - 0.5


def test_labels_that_were_picked_do_not_flatter_the_figures():
    errors = []
    for seed in range(20):
        truth, _, survey = corpus(4000, 0.2, seed, separation=1)
        picked = dict.fromkeys(np.flatnonzero(truth)[:400].tolist(), 1.0)
        reviewed, found = review(survey, truth, 200, picked)
        assert picked.keys().isdisjoint(reviewed)
        errors.append(found.positives.value / truth.sum() - 1)
    assert abs(np.mean(errors)) < 0.06
    assert "400 of them were labelled outside the review" in summary(found)[-1]


def test_skipping_the_hard_windows_shortens_the_sample_and_they_come_back():
    truth, _, survey = corpus(2000, 0.3)
    drawn = survey.draw(100, {}, {}, 1.5)
    only_targets = {row: 1.0 for row in drawn if truth[row]}
    assert findings(survey, survey.sample(only_targets, {}), 1.5).precision is None
    assert set(survey.draw(100 - len(only_targets), only_targets, {}, 1.5)) == set(drawn) - set(only_targets)


def test_unsure_verdicts_count_against_both_ends():
    truth, scores, survey = corpus(2000, 0.3)
    reviewed, found = review(survey, truth, 200)
    doubted = [row for row in reviewed if scores[row] > found.threshold][:15]
    unsure, wrong, right = (
        findings(
            survey, survey.sample(reviewed | dict.fromkeys(doubted, answer), {}), found.threshold
        ).precision
        for answer in (np.nan, 0.0, 1.0)
    )
    assert (unsure.low, unsure.high) == pytest.approx((wrong.low, right.high), abs=0.01)


@pytest.mark.parametrize("scores", [[0.3], [1, 1, 1, 1], [0] * 50 + [9] * 50])
@pytest.mark.parametrize("answer", [0.0, 1.0, np.nan])
@pytest.mark.parametrize("threshold", [-99, 0.3, 99])
def test_tiny_and_tied_corpora_have_figures(scores, answer, threshold):
    survey = Survey(np.float32(scores), np.arange(len(scores)))
    sample = survey.sample(dict.fromkeys(survey.draw(200, {}, {}, threshold), answer), {})
    found = findings(survey, sample, threshold)
    assert (found.reviewed, found.detections) == (len(scores), sum(score >= threshold for score in scores))
    assert found.positives.low <= np.nan_to_num(answer, nan=0.5) * len(scores) <= found.positives.high
    assert (best_threshold(survey, sample) is None) == (answer != 1)
    assert "nan" not in " ".join(summary(found))


def test_a_windows_place_in_the_draw_is_uniform_and_survives_new_recordings():
    files, start_s, channels = np.repeat([0, 1], 2000), np.tile(3.0 * np.arange(2000), 2), np.ones(4000)
    keys = shuffle_keys(["a.wav", "b.wav"], files, channels, start_s)
    assert (keys == shuffle_keys(["new.wav", "a.wav", "b.wav"], files + 1, channels, start_s)).all()
    assert stats.kstest(keys / 2**64, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(keys[:2000], keys[2000:])[0, 1]) < 0.07
