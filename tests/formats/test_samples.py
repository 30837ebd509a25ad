"""What an earlier release stored opens whole. Each test has its own copy, far from where it was made."""

import csv
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import duckdb
import numpy as np
import pytest

from agile.workflow_kit import otolith
from otolith import Classifier
from otolith.inference import bundle
from otolith.ingest import store
from otolith_training.agile import project
from otolith_training.agile.project_desk import ProjectDesk
from otolith_training.agile.schemas import Marking, Training, Wanted
from otolith_training.agile.store_desk import StoreReview
from otolith_training.crnn.pipeline import train_bundle
from otolith_training.crnn.settings import TrainSettings
from otolith_training.crnn.trainer import Trainer
from otolith_training.data.table import read_table

SAMPLES = Path(__file__).parent / "samples"
TOLERANCE = 1e-3  # CPUs and releases of onnxruntime round differently


@pytest.fixture(params=sorted(path.name for path in SAMPLES.iterdir()))
def expected(request, tmp_path, monkeypatch):
    """What the release that made a set of samples found in them. A copy of the set is the working folder."""
    monkeypatch.chdir(shutil.copytree(SAMPLES / request.param, tmp_path / "moved"))
    found = json.loads(Path("expected.json").read_bytes())
    for path in Path("audio").rglob("*.flac"):
        os.utime(path, (found["modified_s"],) * 2)
    return found


def assert_scores(path, recorded):
    classifier = Classifier(path)
    for name, scores in recorded.items():
        found = [row.scores for row in classifier.classify(name).segments]
        np.testing.assert_allclose(np.array(found, float), np.array(scores, float), atol=TOLERANCE)


def open_desk():
    return ProjectDesk(project.Project(Path("project")), "grunt")


def csv_rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("marker", "version"),
    [
        ("crnn/card.json", bundle.FORMAT_VERSION),
        ("detector/card.json", bundle.FORMAT_VERSION),
        ("project/project.json", project.FORMAT_VERSION),
        ("store/store.json", store.FORMAT_VERSION),
    ],
)
def test_every_version_of_a_format_has_a_sample(marker, version):
    sampled = {json.loads(path.read_bytes())["format_version"] for path in SAMPLES.glob(f"*/{marker}")}
    assert sampled == set(range(1, version + 1)), "add a set of samples with make_samples.py"


@pytest.mark.parametrize("name", ["crnn", "detector"])
def test_a_bundle_keeps_its_card_and_gives_its_recorded_scores(expected, name):
    stored = json.loads(Path(name, "card.json").read_bytes())
    assert bundle.load_bundle(name).card.model_dump(mode="json", exclude_unset=True) == stored
    assert_scores(name, expected[name])


def test_a_crnn_bundle_is_fine_tuned_from_its_own_weights(expected):
    header = f"file,start_s,end_s,group,{','.join(Classifier('crnn').card.classes)}"
    Path("table.csv").write_text(
        f"{header}\nwideband.flac,0,0.3,a,1,0,1,0,0\nwideband.flac,0,0.2,b,0,1,0,1,1\n"
    )
    table = read_table("table.csv")
    settings = TrainSettings(base="crnn", steps=2, simulation=False, holdout=False, cache_dir=Path("cache"))
    trainer = Trainer(table, settings, Path("work"))
    start = trainer.score(trainer.starting_network(), np.arange(1))
    np.testing.assert_allclose(start, expected["crnn"]["wideband.flac"], atol=TOLERANCE)
    tuned = train_bundle(table, Path("tuned"), settings)
    assert Classifier(tuned).classify("wideband.flac").segments[0].scores != pytest.approx(start[0], abs=1e-5)


def test_a_project_shows_its_labels_scores_and_review(expected):
    desk, recorded = open_desk(), expected["project"]
    for tile, window in zip(desk.tiles(range(len(desk.windows))), recorded["windows"], strict=True):
        assert tile.model_dump(include=set(window)) == pytest.approx(window, abs=TOLERANCE)
    overview = desk.overview("review")
    assert (desk.set_aside, overview.reviewed) == (0, recorded["reviewed"])
    assert [point.model_dump() for point in overview.curve] == recorded["curve"]


def test_a_project_exports_the_detector_that_was_reviewed(expected):
    otolith("agile", "export", "project", "--out", "again")
    assert_scores("again", expected["detector"])
    old, new = (bundle.load_bundle(name).card for name in ("detector", "again"))
    assert new.thresholds == pytest.approx(old.thresholds, abs=TOLERANCE)
    assert dict(new.quality.classes["grunt"]) == pytest.approx(dict(old.quality.classes["grunt"]))


@pytest.mark.parametrize("embedded", [0, 2])
def test_a_project_follows_its_audio_and_goes_on(expected, embedded):
    if embedded:
        shutil.rmtree("project/embeddings")
    assert (
        f" {embedded} embedded" in otolith("agile", "start", "audio", "--project=project", "--jobs=1").output
    )
    desk = open_desk()
    answers = [window["answer"] for window in expected["project"]["windows"]]
    assert [tile.answer for tile in desk.tiles(range(len(answers)))] == answers
    assert desk.reviewed == expected["project"]["reviewed"]

    (window,) = desk.choose(Wanted(source="default", count=1, train=Training()))
    assert (desk.round.targets, desk.round.others) == (answers.count("target"), answers.count("other"))
    desk.mark(Marking(windows=[window], answer="other"))
    otolith("agile", "export", "project", "--out", "next", "--labels", "labels")
    assert (
        bundle.load_bundle("next").card.training_data.segments == desk.round.targets + desk.round.others + 1
    )
    assert len(read_table("labels/grunt/segments.csv")) == len(answers) - answers.count(None) + 1


def test_a_store_opens_in_duckdb(expected):
    query = "select scores from 'store/segments/*.parquet' where model = ? and file like ? order by time"
    for model in "crnn", "detector":
        for name in expected[model].keys() - {"wideband.flac"}:
            found = [scores for (scores,) in duckdb.execute(query, [model, f"%/{name}"]).fetchall()]
            np.testing.assert_allclose(np.array(found, float), np.array(expected[model][name], float), 1e-6)


def test_a_store_keeps_its_verdicts_deployment_and_failures_and_exports(expected):
    opened, verdicts = store.Store("store"), expected["store"]["verdicts"]
    for verdict, recorded in zip(opened.verdicts.read(), verdicts, strict=True):
        assert asdict(verdict).items() >= recorded.items()
    assert (
        StoreReview(opened, opened.model("detector")).desk("grunt").reviewed == expected["store"]["reviewed"]
    )
    assert (opened.deployment("sample").site, opened.deployment("sample").latitude) == ("Simulated", 38.5)
    assert [failure.cause for failure in opened.failures()] == ["no_audio"] * 2

    otolith("export", "store", "--model=detector", "--format=csv", "--rows=days", "--out=days.csv")
    confirmed = sum(int(day["confirmed"]) for day in csv_rows("days.csv"))
    assert confirmed == sum(verdict["present"] is True for verdict in verdicts) > 0
    otolith("export", "store", "--model=crnn", "--format=csv", "--out=segments.csv")
    assert len(csv_rows("segments.csv")) == len(expected["project"]["windows"])


def test_a_store_resumes_on_moved_audio_and_its_verdicts_follow(expected):
    shutil.copy("wideband.flac", "audio/20240503T120000Z.flac")
    done = otolith("ingest", "audio", "--out=store", "--model=crnn", "--model=detector", "--jobs=1")
    assert "sample: 3 file(s): 0 already done, 1 labelled, 0 failed, 2 retimed" in done.output
    otolith("review", "store", "--model=detector", "--export=verdicts.csv")
    table = read_table("verdicts.csv")
    judged = [
        verdict["present"] for verdict in expected["store"]["verdicts"] if verdict["present"] is not None
    ]
    assert sorted(table.labels[:, 0]) == sorted(judged)
    assert all(file.is_relative_to(Path.cwd()) and file.is_file() for file in table.files)
