import numpy as np
import pytest

from data.tables import make_table
from otolith.errors import OtolithError
from otolith_training.data.splits import stratified_folds
from otolith_training.data.table import read_table


def positives_by_fold(table, folds):
    return np.array([(table.labels[folds == fold] == 1).sum(axis=0) for fold in np.unique(folds)])


@pytest.mark.parametrize("seed", range(30))
def test_groups_stay_whole_and_no_fold_is_empty(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups := rng.integers(2, 12)), rng.geometric(0.05, n_groups))
    table = make_table(rng.choice([0, 1, np.nan], (len(groups), 3), p=[0.8, 0.05, 0.15]), groups)
    k = rng.integers(2, n_groups + 1)
    folds = stratified_folds(table, k, seed=seed)
    assert set(folds) == set(range(k))
    assert len(set(zip(groups, folds, strict=True))) == n_groups


def test_ungrouped_rows_are_shared_evenly_in_every_class():
    table = make_table(np.random.default_rng(0).random((1000, 4)) < [0.6, 0.3, 0.05, 0.01])
    folds = stratified_folds(table, 4, seed=0)
    assert np.ptp(positives_by_fold(table, folds), axis=0).max() <= 2
    assert np.ptp(np.bincount(folds)) <= 4


def test_the_seed_decides_the_split():
    table = make_table(np.random.default_rng(0).random((60, 2)) < 0.3)
    first, again, other = (stratified_folds(table, 3, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", range(3))
def test_every_fold_of_the_real_stations_holds_every_class(shared_data, seed):
    table = read_table(shared_data / "soundscapes" / "segments.csv")
    assert positives_by_fold(table, stratified_folds(table, 4, seed=seed)).all()


def test_too_few_groups_is_a_clear_error():
    with pytest.raises(OtolithError, match=r"3 folds need at least 3 groups.* has 2"):
        stratified_folds(make_table([[0], [1], [1]], ["x", "y", "y"]), 3, seed=0)
