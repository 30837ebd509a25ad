import csv
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from typer.testing import CliRunner

from agile.sounds import with_sweep, write_sweeps
from otolith import Classifier
from otolith.cli import app
from otolith.errors import OtolithError
from otolith.inference.bundle import load_bundle
from otolith_training.agile.bands import Band
from otolith_training.agile.embedders import Embedder, load_embedder
from otolith_training.agile.experiments.corpus import draw_example, embed_table, set_aside
from otolith_training.agile.experiments.loop import Plan, play
from otolith_training.agile.experiments.measures import measure
from otolith_training.agile.experiments.trial import Setup, run_trial
from otolith_training.data.table import read_table
from otolith_training.evaluation.scoring import evaluate_model


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_sweeps(tmp_path_factory.mktemp("sweeps") / "here")


def run(command, table, out, *options):
    arguments = [
        "agile",
        command,
        table,
        "--target",
        "up",
        "--out",
        out,
        "--cache-dir",
        table.parent,
        *options,
    ]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def played(plan, labels=None):
    rng, asked = np.random.default_rng(0), []
    truth = (np.arange(1500) % 4 == 0).astype(float)
    rows = rng.normal(size=(1500, 8)) + truth[:, None]

    def oracle(row):
        asked.append(row)
        return (truth if labels is None else labels)[row]

    return list(play(rows.astype(np.float16), 0, oracle, plan, seed=0)), asked


def test_the_loop_asks_for_its_budget_and_drops_the_unsure():
    labels = np.tile([1, 0, np.nan, 0], 375)
    rounds, asked = played(Plan(budget=45), labels)
    assert [each.looked_at for each in rounds] == [10, 20, 30, 40, 45]
    assert len(set(asked)) == len(asked) == 44
    assert set(rounds[-1].rows) == {0} | {row for row in asked if row % 4 != 2}
    np.testing.assert_array_equal(rounds[-1].labels, labels[rounds[-1].rows])


@pytest.mark.parametrize(
    ("ratio", "positives", "negatives"),
    [
        ("1:1", [5, 10, 15, 20, 25, 50, 75], [5, 10, 15, 20, 25, 50, 75]),
        ("1:2", [5, 10, 15, 20, 25, 50], [10, 20, 30, 40, 50, 100]),
        ("1:5", [5, 10, 15, 20, 25], [25, 50, 75, 100, 125]),
    ],
)
def test_quotas_reproduce_the_papers_table_1(ratio, positives, negatives):
    rounds, asked = played(Plan(ratio=ratio))
    assert [(each.labels == 1).sum() for each in rounds] == positives
    assert [(each.labels == 0).sum() for each in rounds] == negatives
    assert rounds[-1].looked_at == len(set(asked)) + 1 > 150


def test_the_papers_head_says_when_it_never_met_a_negative():
    with pytest.raises(OtolithError, match="the paper's head needs some"):
        played(Plan(budget=30, head="paper"), np.ones(1500))


def test_a_trial_does_not_depend_on_labels_that_it_did_not_ask_for(table):
    corpus, setup = read_table(table), Setup(plan=Plan(budget=20))
    first = run_trial(corpus, "up", setup, seed=1, cache=table.parent).rounds[-1]
    hidden = corpus.labels.copy()
    unasked = np.setdiff1d(np.flatnonzero(hidden[:, 0] == 0), first.rows)  # the positives decide the example
    hidden[unasked] = np.nan
    second = run_trial(replace(corpus, labels=hidden), "up", setup, seed=1, cache=table.parent).rounds[-1]
    np.testing.assert_array_equal(first.head.weights, second.head.weights)


def test_measures_match_a_worked_example():
    found = measure(np.array([1, 0, 1, 0, 0, np.nan]), np.array([3, 1, -1, -2, -3, 9.0]))
    trapezoids = 0.5 * 1 + 0.5 * (1 / 2 + 2 / 3) / 2
    assert list(found.values()) == pytest.approx(
        [1 / 2, 1 / 2, 1 / 2, 1 / 3, 5 / 6, trapezoids, (1 + 2 / 3) / 2]
    )
    assert np.isnan(list(measure(np.zeros(3), np.zeros(3)).values())).all()


def test_whole_files_are_set_aside(table):
    rows = read_table(table)
    corpus, test = set_aside(rows, share=0.5, seed=3)
    assert (len(set(corpus.files)), len(set(test.files)), len(corpus) + len(test)) == (2, 2, len(rows))
    with pytest.raises(OtolithError, match="The groups are day0, day1"):
        set_aside(rows, groups=["day9"])
    with pytest.raises(OtolithError, match="nothing to label"):
        set_aside(test, share=0.9)


def test_each_window_is_embedded_once(table, tmp_path, monkeypatch):
    rows, embedder = read_table(table), load_embedder("builtin", Band(high_hz=1000))
    odd, even = (embed_table(rows.subset(slice(first, 30, 2)), embedder, tmp_path) for first in (1, 0))
    monkeypatch.setattr(Embedder, "embed_windows", None)
    both = embed_table(rows.subset(slice(29, None, -1)), embedder, tmp_path)[::-1]
    np.testing.assert_array_equal([both[1::2], both[::2]], [odd, even])


def test_simulate_writes_a_detector_whose_card_holds_its_served_quality(table, tmp_path):
    elsewhere = write_sweeps(tmp_path / "elsewhere", files=1, seed=1)
    printed = run(
        "simulate", table, tmp_path / "up", "--budget", 30, "--test-group", "day3", "--deployment", elsewhere
    )
    classifier = Classifier(tmp_path / "up")
    served = evaluate_model(classifier, set_aside(read_table(table), groups=["day3"])[1])
    assert served.classes == classifier.card.quality.classes
    assert (
        served.mean_average_precision
        == evaluate_model(classifier, read_table(elsewhere)).mean_average_precision
        == 1
    )
    assert (classifier.card.training_data.segments, classifier.card.training_data.groups) == (30, 3)
    assert all(name in printed for name in ("validation", "test", "other deployment"))


def test_a_louder_sound_in_another_band_does_not_cost_the_target(tmp_path):
    table, rng = write_sweeps(tmp_path / "sea", rate=2000, files=3), np.random.default_rng(0)
    rows = read_table(table)
    corpus, test = set_aside(rows, groups=["day2"])
    example = draw_example(corpus, "up", seed=0)
    for file in sorted(set(rows.files)):
        samples = soxr.resample(soundfile.read(file)[0], 2000, 32_000)
        samples += 0.01 * rng.standard_normal(len(samples))
        starts_s = {*(3 * rng.choice(25, 5)), corpus.start_s[example]}
        for start_s in sorted(starts_s):
            samples = with_sweep(
                samples, 32_000, at_s=start_s + 0.2, from_hz=6000, to_hz=11_000, seconds=2.5, level=0.3
            )
        soundfile.write(file, samples, 32_000)
    trial = run_trial(corpus, "up", Setup(plan=Plan(budget=30)), seed=0, cache=tmp_path)
    assert trial.embedder.band.low_hz > 240  # the fit has taken the whistle
    classifier = Classifier(trial.write(tmp_path / "up", test, {}).path)
    served = evaluate_model(classifier, test)
    assert served.mean_average_precision == 1
    assert served.classes == classifier.card.quality.classes
    assert (classifier.card.embedder.high_hz, classifier.card.min_bandwidth_hz) == (1000, [500])


def test_compare_runs_every_combination(table, tmp_path):
    run(
        "compare",
        table,
        tmp_path,
        "--budget",
        20,
        "--runs",
        2,
        "--strategies",
        "default,extremities",
        "--heads",
        "default,paper",
    )
    with (tmp_path / "curves.csv").open() as file:
        last = [row for row in csv.DictReader(file) if row["labels"] == "20"]
    assert len({(row["variant"], row["run"]) for row in last}) == len(last) == 8
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("simulate", ["--target", "down"], "No class named 'down'"),
        ("simulate", ["--band", 900, 100], "low_hz must be below"),
        ("compare", ["--ratios", "1:3"], "'1:3' is not one of none, 1:1"),
        ("compare", ["--embedders", "builtin,bird"], "No embedder is named 'bird'"),
        ("compare", ["--test-share", 0], "needs a test set"),
    ],
)
def test_bad_options_name_their_cause(command, options, message, table, tmp_path):
    with pytest.raises(OtolithError, match=message):
        run(command, table, tmp_path / "out", *options)


def test_efficientnet_has_the_published_number_of_parameters():
    from otolith_training.agile.experiments.efficientnet import efficientnet_b0

    assert sum(weight.numel() for weight in efficientnet_b0(3, 1000).parameters()) == 5_288_548


def test_efficientnet_is_trained_on_the_collected_labels_and_served(table, tmp_path):
    short = table.with_name("short.csv")  # of windows of 0.5 s, to be quick
    rows = [
        f"{file}.wav,{start},{start + 0.5},day{file},{start % 2}" for file in (0, 1) for start in range(8)
    ]
    short.write_text("\n".join(["file,start_s,end_s,group,up", *rows]))
    options = "--budget", 8, "--test-group", "day1", "--efficientnet", tmp_path / "b0", "--epochs", 1
    assert "EfficientNet-B0" in run("simulate", short, tmp_path / "up", *options)
    card = load_bundle(tmp_path / "b0").card
    assert card.training_data == load_bundle(tmp_path / "up").card.training_data
    scores = [
        segment.scores[0]
        for segment in Classifier(tmp_path / "b0").classify(table.with_name("0.wav")).segments[:5]
    ]
    assert np.ptp(scores) > 1e-3


def test_pretraining_makes_a_graph_of_the_shipped_form(tmp_path):
    from otolith_training.agile.embedders.builtin import NETWORK
    from otolith_training.agile.graphs import open_session
    from otolith_training.agile.pretraining.__main__ import pretrain
    from otolith_training.agile.pretraining.scenes import scene

    pretrain(tmp_path / "traits.onnx", scenes=32, epochs=1)
    features, traits = map(
        np.array, zip(*(scene(np.random.default_rng([1, seed])) for seed in range(20)), strict=True)
    )
    fresh, shipped = (
        open_session(path.read_bytes()).run(None, {"features": features})[0]
        for path in (tmp_path / "traits.onnx", NETWORK)
    )
    assert np.mean((shipped - traits) ** 2) < 0.7 * np.mean((fresh - traits) ** 2)
