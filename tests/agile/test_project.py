"""`otolith agile start` and `export`, and what a project keeps."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time

import crowsetta
import numpy as np
import pytest
import soundfile
from distributed import LocalCluster
from scipy.special import expit
from sklearn.metrics import average_precision_score

from agile.workflow_kit import FITTING, OTOLITH, RATE, Site, knocks, otolith, write_example, write_recording
from otolith import Classifier
from otolith.errors import OtolithError
from otolith_training.agile.project import Project
from otolith_training.agile.schemas import Marking, Training, Wanted
from otolith_training.data.table import read_table


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def started(site):
    assert site.start().exit_code == 0
    return site


def contents(desk):
    return [desk.windows.clip(row)[::2] for row in range(len(desk.windows))], desk.index.vectors.tobytes()


def answers(desk):
    return {desk.windows.clip(row)[::3]: mark.answer for row, mark in desk.marks.items()}


def test_a_few_rounds_give_a_bundle_that_scores_as_the_page_did_and_finds_the_sound(started, tmp_path):
    desk = started.taught()
    for _ in range(2):
        started.label(desk, source="review", count=25)
    printed = otolith("agile", "export", started.project, "--out", tmp_path / "grunts").output
    classifier = Classifier(tmp_path / "grunts")
    served = [
        row for name in desk.windows.names for row in classifier.classify(started.audio / name).segments
    ]
    assert [row.scores[0] for row in served] == pytest.approx(expit(desk.logits), abs=0.01)

    found = desk.findings()
    assert sum(row.labels[0] for row in served) == found.detections
    assert f"Precision {found.precision.value:.2f}" in printed
    card = json.loads((tmp_path / "grunts" / "card.json").read_text())
    assert card["quality"]["classes"]["grunt"]["recall"] == found.recall.value
    assert json.loads((tmp_path / "grunts" / "review.json").read_text()) == {"grunt": found.model_dump()}

    truth = write_recording(tmp_path / "new.wav", seed=50)
    scores = [row.scores[0] for row in classifier.classify(tmp_path / "new.wav").segments]
    assert average_precision_score(["grunt" in names for names in truth], scores) > 0.9


def test_a_review_holds_the_head_still_until_training_is_asked_for(started):
    desk = started.taught()
    started.label(desk, source="review", count=10)
    reviewed = desk.round
    assert reviewed.targets + reviewed.others == 40
    desk = started.desk()
    started.label(desk, source="strongest", count=3)
    started.label(desk, source="review", count=10)
    assert (desk.round, desk.reviewed) == (reviewed, 20)
    desk.train(Training())
    assert (desk.round.targets + desk.round.others, desk.reviewed) == (63, 0)


def test_without_a_review_export_learns_the_last_labels_and_claims_no_quality(started, tmp_path):
    started.taught()
    printed = otolith("agile", "export", started.project, "--out", tmp_path / "d", "--threshold", 0.8).output
    card = json.loads((tmp_path / "d" / "card.json").read_text())
    assert (card["training_data"]["segments"], card["thresholds"], card["quality"]) == (40, [0.8], None)
    assert "unmeasured" in printed


def test_a_ratio_trains_on_that_ratio_with_either_head(started):
    desk = started.taught()
    started.label(desk, source="logit", logit=-50, count=20)
    for head, ratio, others in ("default", "1:2", 2), ("paper", "1:5", 5), ("default", "1:1", 1):
        desk.train(Training(head=head, ratio=ratio))
        assert desk.round.others == others * desk.round.targets > 0
        assert started.desk().training == Training(head=head, ratio=ratio)


def test_a_rerun_takes_in_changes_and_labels_stay_only_with_their_audio(started):
    desk = started.desk()
    desk.mark(Marking(windows=[0, 45, 90], answer="target"))
    assert "0 embedded, 0 gone" in started.start().output
    write_recording(started.audio / "0 first.wav", seed=7)
    os.utime(started.audio / "a.wav", (0, 0))
    write_recording(started.audio / "b.flac", seed=8)
    (started.audio / "deep/a.wav").rename(started.folder / "away.wav")
    assert "3 embedded, 1 gone" in started.update().output
    assert (answers(started.desk()), started.desk().set_aside) == ({("a.wav", 0): "target"}, 2)

    (started.folder / "away.wav").rename(started.audio / "deep/a.wav")
    started.audio = started.audio.rename(started.folder / "moved")
    assert "1 embedded" in started.update().output
    assert answers(started.desk()) == {("a.wav", 0): "target", ("deep/a.wav", 30): "target"}
    assert len(list(started.project.rglob("*.vectors"))) == 1
    updated = contents(started.desk())
    shutil.rmtree(started.project)
    started.start()
    assert updated == contents(started.desk())


def test_bad_files_are_named_and_the_rest_are_embedded(site):
    (site.audio / "broken.wav").write_text("not audio at all, whatever its name may say")
    (site.audio / "packed.sud").write_bytes(b"x" * 99)
    soundfile.write(site.audio / "dead.wav", np.zeros(9 * RATE), RATE)
    soundfile.write(site.audio / "two.wav", np.random.default_rng(0).normal(0, 0.01, (8 * RATE, 2)), RATE)
    os.rename(site.audio / "a.wav", os.fsencode(site.audio) + b"/caf\xe9.wav")  # noqa: PTH104
    done = site.start()
    assert done.exit_code == 1
    for message in "broken.wav: not a WAV", "packed.sud: this is a compressed", "dead.wav: 3 silent":
        assert message in done.output
    desk = site.desk()
    spans = [(channel, start_s, start_s + 3) for start_s in (0, 3, 5) for channel in (1, 2)]
    assert [desk.windows.clip(row)[2:] for row in range(120, len(desk.windows))] == spans
    desk.mark(Marking(windows=[40], answer="other"))
    assert [tile.recording for tile in site.desk().tiles(list(site.desk().marks))] == ["caf\\xe9.wav"]


def test_a_killed_run_resumes_to_the_index_of_a_clean_one_as_do_shards(tmp_path):
    site = Site(tmp_path, [f"{number}.wav" for number in range(24)], windows=8)
    arguments = site.arguments("--example", site.example, "--name", "grunt", *FITTING, "--jobs", 2)
    with subprocess.Popen([*OTOLITH, *arguments]) as process:
        while not list(site.project.glob("embeddings/*/parts/*.npz")):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    kept = len(list(site.project.glob("embeddings/*/parts/*.npz")))
    with pytest.raises(OtolithError, match="let `otolith agile start` finish"):
        site.desk()
    assert f" {24 - kept} embedded" in site.start().output
    resumed = contents(site.desk())

    site.project = tmp_path / "sharded"
    for shard in "0/3", "1/3", "2/3":
        assert "without --shard" in site.start("--shard", shard).output
    assert " 0 embedded" in site.start().output
    assert resumed == contents(site.desk())
    assert len(resumed[0]) == 24 * 8


def test_sounds_in_one_band_share_embeddings_and_a_bundle(started, tmp_path):
    example = write_example(tmp_path / "knocks.wav", knocks)
    assert "grunt, knocks" in started.update("--example", example, "--name", "knocks", *FITTING).output
    assert " 0 embedded" in started.update("--example", example, "--name", "like", "--like", "grunt").output
    assert len(list(started.project.glob("embeddings/*"))) == 1
    started.taught("grunt")
    assert not started.desk("knocks").marks
    started.taught("knocks")
    export = "agile", "export", started.project, "--out", tmp_path / "both"
    with pytest.raises(OtolithError, match=r"other than 'like'.*leave it out with --sound"):
        otolith(*export)
    otolith(*export, "--sound", "knocks", "--sound", "grunt")
    result = Classifier(tmp_path / "both").classify(started.audio / "a.wav")
    for column, name in enumerate(["knocks", "grunt"]):
        scores = [row.scores[column] for row in result.segments]
        assert average_precision_score([name in names for names in started.truth["a.wav"]], scores) > 0.9

    started.update("--example", example, "--name", "like", "--band", 200, 800, "--window-s", 1.5)
    with pytest.raises(OtolithError, match="export each with --sound"):
        otolith(*export)


def test_an_example_that_is_a_time_range_finds_its_own_window_first(site):
    window = next(number for number, names in enumerate(site.truth["b.flac"]) if number and "grunt" in names)
    site.update("--example", site.audio / "b.flac", "--at", 3 * window, 3 * window + 3, *FITTING)
    desk = site.desk("target")
    for metric in "cosine", "euclidean":
        (tile,) = desk.tiles(desk.choose(Wanted(source="similar", metric=metric, count=1)))
        assert (tile.recording, tile.start_s) == ("b.flac", 3 * window)


def test_the_page_opens_zoomed_to_the_example_within_a_wide_band(tmp_path):
    site = Site(tmp_path, ["a.wav"], windows=4)
    site.start("--band", 30, 2000)
    low_hz, high_hz = site.desk().band_hz
    assert low_hz == 30
    assert 3 * 240 <= high_hz <= 1500  # the call's three harmonics


def test_labels_are_exported_as_raven_tables_and_clips(started, tmp_path):
    desk = started.desk()
    for window, answer in (82, "target"), (81, "other"), (1, "unsure"):
        desk.mark(Marking(windows=[window], answer=answer))
    otolith("agile", "export", started.project, "--labels", tmp_path / "labels")
    folder = tmp_path / "labels" / "grunt"
    boxes = crowsetta.formats.bbox.Raven.from_file(folder / "raven/deep/a.wav.selections.txt").to_bbox()
    assert [(box.onset, box.offset, box.label) for box in boxes] == [(3, 6, "not grunt"), (6, 9, "grunt")]
    with (folder / "segments.csv").open() as file:
        assert [row["grunt"] for row in csv.DictReader(file)] == ["", "0", "1"]
    clip, rate = soundfile.read(read_table(folder / "segments.csv").files[2])
    assert rate == RATE
    assert (clip == soundfile.read(started.audio / "deep/a.wav")[0][6 * RATE : 9 * RATE]).all()
    with pytest.raises(OtolithError, match="not empty"):
        otolith("agile", "export", started.project, "--labels", tmp_path / "labels")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--example", "{audio}/a.wav"], "say where the sound is with --at"),
        (["--at", 5, 900], "is not within"),
        (["--at", 1, 1.001], "only 4 samples"),
        (["--channel", 2], "channel 2"),
        (["--name", "group"], "cannot be named"),
        (["--name", "two\nlines"], "printable"),
        (["--example", "{audio}/none.wav"], "none.wav: No such file"),
        (["--band", 3000, 6000], "Hz"),
        (["--embedder", "nonesuch"], "nonesuch"),
        (["--like", "nothing"], "is not an agile project"),
    ],
)
def test_a_bad_example_is_refused_before_anything_is_written(tmp_path, options, message):
    site = Site(tmp_path, ["a.wav"], windows=11)
    with pytest.raises(OtolithError, match=message):
        site.start(*(str(option).format(audio=site.audio) for option in options))
    assert not site.project.exists()


def test_labels_are_never_put_at_risk_by_a_wrong_command(started, tmp_path):
    started.desk().mark(Marking(windows=[3], answer="target"))
    manifest = (started.project / "project.json").read_bytes()
    with pytest.raises(OtolithError, match="already has labels for 'grunt'"):
        started.start("--example", write_example(tmp_path / "knocks.wav", knocks))
    write_recording(tmp_path / "elsewhere" / "z.wav", windows=1)
    with pytest.raises(OtolithError, match="start a new project"):
        otolith("agile", "start", tmp_path / "elsewhere", "--project", started.project)
    with pytest.raises(OtolithError, match="not an agile project and is not empty"):
        started.start("--project", started.audio)
    assert (started.project / "project.json").read_bytes() == manifest

    (vectors,) = started.project.rglob("*.vectors")
    os.truncate(vectors, 100)
    with pytest.raises(OtolithError, match="are damaged"):
        started.desk()
    shutil.rmtree(vectors.parent)
    started.update()
    assert answers(started.desk()) == {("a.wav", 9): "target"}

    (started.project / "project.json").write_text('{"format_version": 2}')
    with pytest.raises(OtolithError, match="format version 2"):
        Project(started.project)


@pytest.mark.parametrize("option", ["--channel=2", "--name=knocks", "--no-fit"])
def test_an_option_of_the_example_is_refused_without_one(started, option):
    done = started.update(option)
    assert done.exit_code == 2 and "is needed to add or change a sound" in done.output


def test_a_project_among_its_recordings_does_not_embed_its_own_example(site):
    site.project = site.audio / "project"
    site.start()
    assert "0 embedded" in site.update().output


def test_recordings_behind_a_url_are_embedded_on_a_dask_cluster_and_can_be_played(started, tmp_path):
    local = contents(started.desk())
    archive = shutil.make_archive(tmp_path / "audio", "zip", tmp_path, "audio")
    started.audio, started.project = f"zip://audio::{archive}", tmp_path / "zipped"
    options = {
        "processes": False,
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", protocol="tcp", **options
    ) as cluster:
        assert "3 embedded" in started.start("--scheduler", cluster.scheduler_address).output
    assert contents(started.desk()) == local
    samples, _ = started.desk().windows.clip(81).read()
    assert (samples == soundfile.read(tmp_path / "audio/deep/a.wav")[0][3 * RATE : 6 * RATE]).all()


@pytest.mark.parametrize(
    ("missing", "expected"), [(["torch", "jinja2"], "Wrote 0"), (["onnx"], '".[agile]"')]
)
def test_the_workflow_needs_no_pytorch_and_names_its_own_extra(started, tmp_path, missing, expected):
    launcher = f"""
import sys
class Without:
    def find_spec(name, *_):
        if name in {missing}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Without)
from otolith.cli import main
main()
"""
    command = [
        sys.executable,
        "-c",
        launcher,
        "agile",
        "export",
        started.project,
        "--labels",
        tmp_path / "out",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert expected in done.stdout + done.stderr
