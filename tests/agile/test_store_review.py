"""`otolith review` on a store that `otolith ingest` wrote."""

import csv

import numpy as np
import pytest

from agile.workflow_kit import api, otolith, page_process, tone_store
from otolith.errors import OtolithError
from otolith.ingest.store import Store
from otolith_training.agile.schemas import Marking, Wanted
from otolith_training.agile.store_desk import StoreReview
from otolith_training.data.table import read_table
from runtime.kit import encode, scene

SCRIPTS = ["l.lll", ".....", ".b...", "..l.."]


@pytest.fixture
def store(tmp_path):
    return tone_store(tmp_path, SCRIPTS)


def review_of(store, **options):
    return StoreReview(store, store.model(), **options)


def statuses(desk):
    return [day.status for day in desk.days()]


def test_each_open_day_shows_its_strongest_detections_until_it_is_settled(store):
    desk = review_of(store).desk("low")
    assert [(day.name, day.detections) for day in desk.days()] == [
        (f"2024-05-0{day}", script.count("l") + script.count("b")) for day, script in enumerate(SCRIPTS, 1)
    ]
    first = desk.choose(Wanted(source="days"))
    strongest = np.argsort(-store.rows(store.model().records[0]).scores[:, 0], kind="stable")
    assert first == [*strongest[:2], 11, 17]
    for windows, answer in (first[:2], "other"), ([11], "other"), ([17], "unsure"):
        desk.mark(Marking(windows=windows, answer=answer))
    assert statuses(desk) == ["waiting", "quiet", "rejected", "unsure"]
    assert desk.choose(Wanted(source="days")) == list(strongest[2:4])
    desk.mark(Marking(windows=[strongest[2]], answer="target"))
    assert statuses(review_of(store).desk("low")) == ["confirmed", "quiet", "rejected", "unsure"]
    assert desk.choose(Wanted(source="days")) == []
    assert statuses(review_of(store).desk("high")) == ["quiet", "quiet", "waiting", "quiet"]


def test_days_follow_the_zone_and_detections_the_threshold(tmp_path):
    store = tone_store(tmp_path, ["l.......ll"])
    for options, days in (
        ({}, [("2024-05-01", 1), ("2024-05-02", 2)]),
        ({"utc_offset_h": -8}, [("2024-05-01", 3)]),
        ({"threshold": "low=0"}, [("2024-05-01", 5), ("2024-05-02", 5)]),
    ):
        assert [(day.name, day.detections) for day in review_of(store, **options).desk("low").days()] == days


def test_silence_is_never_shown_and_a_recording_without_a_time_stands_for_a_day(tmp_path):
    samples = scene("l..l", seconds=3.5)
    samples[16_000:32_000] = 0
    for folder in "east", "west":
        (path := tmp_path / "mooring" / folder / "clip.wav").parent.mkdir(parents=True)
        path.write_bytes(encode(samples))
    desk = review_of(tone_store(tmp_path, [])).desk("low")
    assert [day.name for day in desk.days()] == ["clip.wav", "clip.wav"]
    spans = [desk.windows.clip(row)[3:] for row in range(len(desk.windows))]
    assert spans == [(0, 1), (2, 3), (2.5, 3.5)] * 2
    desk.mark(Marking(windows=[2], answer="target"))
    assert statuses(review_of(Store(tmp_path / "store")).desk("low")) == ["confirmed", "waiting"]


def test_undo_withdraws_a_whole_action_and_never_another_classs(store):
    review = review_of(store)
    low, high = review.desk("low"), review.desk("high")
    low.mark(Marking(windows=[0], answer="target"))
    low.mark(Marking(windows=[0, 1], answer="other"))
    high.mark(Marking(windows=[11], answer="target"))
    with pytest.raises(OtolithError, match="latest verdict is on high"):
        low.undo()
    high.undo()
    assert [(tile.window, tile.answer) for tile in low.undo()] == [(0, "target"), (1, None)]
    assert [(each.label, each.start_s, each.present) for each in store.verdicts.read()] == [("low", 0, True)]


def test_verdicts_from_the_page_reach_the_table_the_figures_and_pars(store, tmp_path):
    table = tmp_path / "out" / "verdicts.csv"
    with pytest.raises(OtolithError, match="no verdicts"):
        otolith("review", store.path, "--export", table)
    with pytest.raises(OtolithError, match="no class 'mid': it has low, high"):
        otolith("review", store.path, "--class", "mid")
    with page_process("review", store.path) as (_, url), api(url) as low, api(url, 1) as high:
        high.post("labels", json={"windows": [11], "answer": "target"})
        high.post("labels", json={"windows": [12], "answer": "unsure"})
        for tile in low.post("batch", json={"source": "review"}).json():  # the last day's call is rejected
            answer = "target" if tile["window"] in (0, 2, 3, 4, 11) else "other"
            low.post("labels", json={"windows": [tile["window"]], "answer": answer, "review": True})

    printed = otolith("review", store.path, "--export", table).output
    assert "low:\n  Precision 0.83 (0.83 to 0.83).\n  Recall 1.00" in printed
    read = read_table(table)
    assert (read.classes, len(read), len(set(read.groups))) == (["low", "high"], 20, 4)
    assert (read.files[11].name, read.start_s[11], read.end_s[11]) == ("20240503T235955Z.wav", 1, 2)
    assert np.flatnonzero(read.labels[:, 0]).tolist() == [0, 2, 3, 4, 11]
    assert np.flatnonzero(~np.isnan(read.labels[:, 1])).tolist() == [11]

    codes = [
        "--organization=X",
        "--detector=Y",
        "--pars-code=low=LOW:A",
        "--min-segments=1",
        "--min-minutes=1",
    ]
    otolith("export", store.path, "--format=pars", "--out", tmp_path / "pars.csv", *codes)
    with (tmp_path / "pars.csv").open() as file:
        results = [row["detection_result_code"] for row in csv.DictReader(file)]
    assert results == ["DETECTED", "NOT_DETECTED", "DETECTED", "NOT_DETECTED"]
