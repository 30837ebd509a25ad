import json
import re

import numpy as np
import pytest

from data.tables import make_table
from otolith_training.crnn.comparison import breakdown
from otolith_training.crnn.comparison.report import write_report
from otolith_training.crnn.comparison.results import FoldRun, HeldOut, compare_systems

NAN = np.nan


def test_curves_span_the_folds_that_hold_both_kinds():
    labels = np.float32([1, 1, 0, 0, 1, 0, 1, NAN, 0, 0])
    scores = np.float32([0.9, 0.8, 0.1, 0.9, 0.8, 0.7, 0.6, 0.95, 0.5, 0.5])
    curves = breakdown.fold_curves(labels, scores, np.repeat([0, 1, 2], [3, 5, 2]))
    assert (curves.folds, curves.mean_average_precision) == (2, 0.75)
    assert (set(curves.min_precision), set(curves.mean_precision), set(curves.max_precision)) == (
        {0.5},
        {0.75},
        {1},
    )
    assert breakdown.fold_curves(labels[-2:], scores[-2:], np.zeros(2)) is None


def test_the_area_under_a_curve_is_its_average_precision():
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.float32([1, 0]), [50, 150]))
    curves = breakdown.fold_curves(labels, (rng.random(200) + 0.3 * labels).round(1), np.zeros(200))
    assert np.mean(curves.mean_precision[1:]) == pytest.approx(curves.mean_average_precision, abs=1e-4)


def test_errors_are_counted_by_what_a_segment_holds():
    labels = np.float32([[0, 0], [1, 0], [1, NAN], [0, 1], [1, 1], [NAN, NAN]])
    detected = np.bool([[1, 1], [0, 1], [1, 1], [0, 1], [1, 0], [1, 1]])
    by_overlap = [
        (
            each.classes_present,
            each.segments,
            each.wrong_segments,
            each.missed,
            each.false_alarms,
            each.accuracy,
        )
        for each in breakdown.errors_by_overlap(labels, detected)
    ]
    assert by_overlap == [(0, 1, 1, 0, 2, 0), (1, 3, 1, 1, 1, 0.6), (2, 1, 1, 1, 0, 0.5)]
    combinations = breakdown.errors_by_combination(labels, detected, ["a", "b"])
    found = [(each.present, each.segments, each.wrong_segments) for each in combinations]
    assert found == [(["a"], 2, 1), ([], 1, 1), (["b"], 1, 0), (["a", "b"], 1, 1)]


def test_the_report_stands_alone_escapes_names_and_uses_each_fold_s_thresholds(tmp_path):
    rng = np.random.default_rng(0)
    folds, labels = np.arange(120) % 2, rng.random((120, 3)) < [0.4, 0.3, 0]
    table = make_table(
        labels, [f"<i>{n % 10}" for n in range(120)], ["<script>x</script>", r"$\bad{$", "never"]
    )
    runs = [
        FoldRun(thresholds=[at] * 3, parameters=1234, precision="int8", training_s=time, inference_s=0.12)
        for at, time in ((0.15, 8), (0.35, None))
    ]
    sharp = 0.1 + 0.1 * labels + 0.2 * folds[:, None]
    systems = {"sharp": HeldOut(sharp, runs, {}), "blind": HeldOut(rng.random((120, 3)), runs, {})}
    write_report(
        compare_systems(table, folds, systems, name="<b>.csv", machine="a laptop"), tmp_path / "r.html"
    )

    data = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    found = data["systems"]["sharp"]
    assert found["quality"]["exact_match"] == 1
    assert found["accuracy_at_half"] == pytest.approx(1 - labels.mean())
    assert (found["training_s_per_fold"], found["inference_ms_per_segment"]) == (8, 2)
    assert found["classes_in_mean"] == table.classes[:2]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "sharp is better" in page
    assert "&lt;script&gt;x" in page
    assert not re.search("<script|<i>|<b>|<link", page)
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data", "data"]
