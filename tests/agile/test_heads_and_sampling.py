import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from otolith.errors import OtolithError
from otolith_training.agile import heads, scan
from otolith_training.agile.heads import Head, cross_validate, fit_head, logistic_regression
from otolith_training.agile.sampling import distances, pick, quota, smallest, tail_onset, within_quota

NONE = np.empty(0, int)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def clusters(rng, n, share, gap=2.0):
    labels = (rng.random(n) < share).astype(int)
    return (rng.normal(size=(n, 20)) + gap * labels[:, None] * (np.arange(20) < 4)).astype(np.float32), labels


def test_logistic_regression_matches_scikit_learn(rng):
    rows, labels = clusters(rng, 200, 0.3, gap=1)
    trust = rng.uniform(0.1, 1, 200)
    expected = LogisticRegression(C=1 / 3, tol=1e-8).fit(rows.astype(float), labels, trust)
    found = logistic_regression(rows, labels, trust, penalty=3)
    np.testing.assert_allclose(
        [*found.weights, found.bias], [*expected.coef_[0], *expected.intercept_], atol=5e-3
    )


def test_the_papers_head_matches_pytorchs_adam(rng, monkeypatch):
    import torch

    rows, labels = clusters(rng, 12, 0.5)  # one batch, so the order of the rows does not matter
    found = fit_head(rows, labels, rows[:0], method="paper")
    monkeypatch.setattr(heads, "PAPER_EPOCHS", 0)
    weights, bias = (
        torch.tensor(start, requires_grad=True) for start in fit_head(rows, labels, rows[:0], method="paper")
    )
    optimiser = torch.optim.Adam([weights, bias], 0.001)
    for _ in range(128):
        optimiser.zero_grad()
        logits = torch.tensor(rows) @ weights + bias
        torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(labels).float()).backward()
        optimiser.step()
    np.testing.assert_allclose([*found.weights, found.bias], [*weights.tolist(), bias.item()], atol=1e-4)


def test_the_default_head_ranks_from_positives_alone(rng):
    rows, labels = clusters(rng, 1000, 0.05, gap=3)
    head = fit_head(rows[labels == 1][:3], np.ones(3), rows)
    assert average_precision_score(labels, head.logits(rows)) > 0.9


def test_a_common_target_in_the_background_does_not_cost_recall(rng):
    rows, labels = clusters(rng, 1000, 0.6)
    detected = fit_head(rows[:30], labels[:30], rows).logits(rows) >= 0
    assert detected[labels == 1].mean() > 0.8 and detected[labels == 0].mean() < 0.1


def test_the_default_head_ignores_the_embeddings_scale_and_offset(rng):
    rows, labels = clusters(rng, 300, 0.3)
    first, second = (fit_head(each[:40], labels[:40], each).logits(each) for each in (rows, rows / 50 + 3))
    np.testing.assert_allclose(first, second, atol=0.02)


@pytest.mark.parametrize(
    ("labels", "method", "message"),
    [
        ([0, 0], "default", "as the target"),
        ([1, 1], "paper", "another sound"),
        ([1, np.nan], "default", "1 or 0"),
    ],
)
def test_labels_that_cannot_make_a_head_are_refused(labels, method, message):
    with pytest.raises(OtolithError, match=message):
        fit_head(np.eye(2), np.array(labels), np.eye(2), method=method)


def test_cross_validation_cannot_learn_random_labels(rng):
    rows, labels = rng.normal(size=(100, 300)), rng.integers(2, size=100)
    assert roc_auc_score(labels, fit_head(rows, labels, rows[:0]).logits(rows)) > 0.99
    assert roc_auc_score(labels, cross_validate(rows, labels, rows[:0])) < 0.7
    assert np.isnan(cross_validate(rows[:3], np.array([1, 0, 0]), rows)).all()


def test_a_float16_file_is_scanned_in_chunks_to_the_same_figures(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "CHUNK_VALUES", 640)
    monkeypatch.setattr(scan, "CHUNKS_PER_RELEASE", 3)
    rows = rng.normal(1, np.linspace(0.1, 3, 64), size=(205, 64)).astype(np.float16)
    rows.tofile(tmp_path / "rows")
    mapped, exact = np.memmap(tmp_path / "rows", np.float16, "r", shape=rows.shape), rows.astype(float)
    weights = rng.normal(size=64).astype(np.float32)
    np.testing.assert_allclose(Head(weights, 2).logits(mapped[5:]), exact[5:] @ weights + 2, atol=1e-3)
    standard = (exact - exact.mean(axis=0)) / (exact.std(axis=0) + exact.std(axis=0).mean())
    for metric in ("euclidean", "cosine"):
        for background, points in ((None, exact), (rows, standard)):
            found = distances(mapped, rows[7], metric=metric, background=background)
            np.testing.assert_allclose(found, cdist(points, points[[7]], metric)[:, 0], atol=1e-4)


@pytest.mark.parametrize("strategy", ["default", "logit", "extremities", "tail-onset"])
def test_every_strategy_offers_each_unseen_row_at_most_once(strategy, rng):
    for size, n, seen in rng.integers([1, 0, 0], [30, 30, 30], (40, 3)):
        rows, exclude = rng.integers(2, size=(size, 3)).astype(np.float16), rng.permutation(size)[:seen]
        picked = pick(
            rows.sum(axis=1, dtype=np.float32) - 1, rows, n, exclude=exclude, strategy=strategy, logit=0
        )
        assert len(set(picked) - set(exclude)) == len(picked) == min(n, size - len(exclude))


def test_strategies_sample_where_they_say():
    logits, rows = np.linspace(-10, 10, 21), np.eye(21)
    assert pick(logits, rows, 3, exclude=[13], strategy="logit", logit=3.2).tolist() == [14, 12, 15]
    assert pick(logits, rows, 4, exclude=[0], strategy="extremities").tolist() == [20, 1, 19, 2]
    assert set(pick(logits, rows, 3, exclude=NONE)) == {9, 10, 11}
    with pytest.raises(OtolithError, match="needs the logit"):
        pick(logits, rows, 3, exclude=NONE, strategy="logit")


def test_the_default_strategy_does_not_fill_a_batch_with_one_boat(rng):
    rows, logits = rng.normal(size=(200, 30)), rng.uniform(0.2, 3, 200)
    rows[:20], logits[:20] = rows[0] + rng.normal(0, 0.05, (20, 30)), rng.uniform(-0.1, 0.1, 20)
    assert (smallest(np.abs(logits), 10) < 20).all()
    picked = pick(logits, rows, 10, exclude=NONE)
    assert (picked < 20).sum() == 1 and expit(logits[picked]).max() < 0.7


@pytest.mark.parametrize("share", [0, 0.005, 0.7])
def test_the_tail_begins_where_the_negatives_end(share, rng):
    logits = np.where(rng.random(50_000) < share, rng.normal(4, 2, 50_000), rng.normal(-6, 1, 50_000))
    assert tail_onset(logits) == pytest.approx(-6 + 2.45, abs=0.4)


def test_the_tail_begins_in_the_valley_before_a_second_hump(rng):
    logits = np.r_[rng.normal(-3, 1, 30_000), rng.normal(1, 1, 20_000)]
    assert tail_onset(logits) == pytest.approx(-0.87, abs=0.3)


def test_quotas_follow_the_papers_table():
    assert [quota(ratio, 150) for ratio in ("1:1", "1:2", "1:5")] == [(75, 75), (50, 100), (25, 125)]
    assert within_quota(np.array([0, 0, 1, 0, 1]), "1:2", 3).tolist() == [True, True, True, False, False]


def test_a_head_leaves_out_a_band_without_the_sound_and_keeps_two_that_hold_it():
    rng = np.random.default_rng(0)
    labels = np.arange(150) % 4 == 0
    embeddings, background = rng.normal(size=(2, 150, 3, 40))
    embeddings[labels, 1:] += 1
    head = fit_head(embeddings.reshape(150, -1), labels, background.reshape(150, -1), bands=3)
    assert head.weights.reshape(3, -1).any(axis=1).tolist() == [False, True, True]
    assert ((head.logits(embeddings.reshape(150, -1)) > 0) == labels).all()
