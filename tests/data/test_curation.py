import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from data.tables import make_table
from otolith.cli import app
from otolith.errors import OtolithError
from otolith_training.data.curation import STEPS, curate
from otolith_training.data.table import read_table
from otolith_training.data.table_writer import write_table

CLASSES = ["clicks", "burst_pulses", "sonar", "vessel"]
RATES = {"jan": [0.5, 0.06, 0.005, 0.8], "apr": [0.1, 0.01, 0.1, 0.7], "$jun^$": [0.1, 0.01, 0.005, 0.6]}


@pytest.fixture(scope="module")
def year():
    seasons = np.repeat(list(RATES), 2000)
    labels = np.random.default_rng(0).random((len(seasons), 4)) < [RATES[season] for season in seasons]
    return make_table(labels, seasons, CLASSES)


def test_each_step_takes_what_the_paper_says():
    rare, quiet, noisy, boat, ambient, unknown = (
        [1, 1, 0],
        [1, 0, 0],
        [0, 1, 1],
        [0, 0, 1],
        [0] * 3,
        [np.nan] * 3,
    )
    labels = [rare] + [quiet] * 20 + [[1, 0, 1]] * 20 + [noisy] * 4 + [boat] * 100 + [ambient, unknown] * 9
    table = make_table(labels, ["one"] * len(labels))
    chosen = curate(table, table.groups)
    assert (chosen.per_class, chosen.dominant) == (10, "c")
    taken = [table.labels[chosen.steps == step].tolist() for step in range(len(STEPS))]
    assert taken == [[rare], [quiet] * 9, [noisy] * 4, [boat] * 6, [ambient] * 5]


def test_classes_are_balanced_and_keep_their_seasons(year):
    kept = year.subset(curate(year, year.groups).kept)
    before, after = year.labels.sum(axis=0), kept.labels.sum(axis=0)
    assert before.max() > 20 * before.min()
    assert after.max() < 2.5 * after.min()
    assert after[1] == before[1]
    for season in RATES:
        shares = [
            each.labels[each.groups == season].sum(axis=0) / each.labels.sum(axis=0) for each in (year, kept)
        ]
        np.testing.assert_allclose(shares[0][:3], shares[1][:3], atol=0.02)
        assert shares[1][3] == pytest.approx(shares[0][3], abs=0.15)


def test_the_seed_decides_the_choice(year):
    first, again, other = (curate(year, year.groups, seed=seed).steps.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_an_unknown_dominant_class_is_refused(year):
    with pytest.raises(OtolithError, match="No class named 'boat'"):
        curate(year, year.groups, dominant="boat")


def test_the_command_writes_the_subset_and_its_plot_but_not_over_its_input(year, tmp_path):
    write_table(year, tmp_path / "all.csv")
    command = ["curate", str(tmp_path / "all.csv"), "--ambient", "30", "--out"]
    result = CliRunner().invoke(app, [*command, str(tmp_path / "part.csv")])
    assert result.exit_code == 0, result.exception
    assert (read_table(tmp_path / "part.csv").labels == 0).all(axis=1).sum() == 30
    assert imread(tmp_path / "part.png").std() > 0
    assert CliRunner().invoke(app, [*command, str(tmp_path / "all.csv")]).exit_code == 2
    assert len(read_table(tmp_path / "all.csv")) == len(year)
