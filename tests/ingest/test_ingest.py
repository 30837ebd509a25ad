import json
import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from ingest.kit import harp_file, judge, mooring, otolith, parts, read_csv, record, same_rows, table
from otolith import Classifier
from otolith.frontends import LevelFreePcen
from otolith.ingest import labelling
from otolith.ingest.store import Store
from runtime.kit import FRONTEND, encode, scene, tone_bundle

at = datetime.fromisoformat


def test_the_store_holds_the_classifiers_rows_as_pandas_and_duckdb_read_them(ingest, source, out, bundle):
    paths = [*mooring(source, 1), record(source / "slow.flac", "l..", rate=4000, seconds=2.5)]
    (source / "two.wav").write_bytes(encode(np.column_stack([scene("lh"), np.zeros(32_000)])))
    assert ingest().status == 0
    frame, classifier = pd.read_parquet(out / "segments"), Classifier(bundle.path, threads=1)
    assert " ".join(frame) == "deployment file model model_version channel start_s end_s time flags scores"
    for path in [*paths, source / "two.wav"]:
        expected, rows = classifier.classify(path).segments, frame[frame["file"] == str(path)]
        assert [(row.channel, row.start_s, row.end_s, row.flags) for row in expected] == [
            (row.channel, row.start_s, row.end_s, list(row.flags)) for row in rows.itertuples()
        ]
        assert [row.time for row in expected] == [None if pd.isna(it) else it for it in rows["time"]]
        np.testing.assert_array_equal(
            np.stack(rows["scores"]), np.array([it.scores for it in expected], "f4")
        )
    query = f"select count(*), count(time), count(scores[2]) from '{out}/segments/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(11, 4, 8)]
    assert Store(out).model().card == bundle.card


def test_a_corrupt_file_among_five_gives_four_results_and_is_named_until_mended(ingest, source, out):
    middle = mooring(source)[2]
    middle.write_bytes(b"\0" * 5000)
    for tally in ("0 already done, 4 labelled, 1 failed", "4 already done, 0 labelled, 1 failed"):
        done = ingest()
        assert (done.status, table(out)["file"].nunique()) == (1, 4)
        assert tally in done.out
        assert f"{middle}: the file starts with only NUL bytes" in done.out
    record(middle)
    assert (ingest().status, table(out)["file"].nunique(), Store(out).failures()) == (0, 5, [])


def test_a_failure_stays_outstanding_while_another_source_is_ingested(ingest, source, tmp_path):
    mooring(source, 1)[0].write_bytes(b"")
    ingest()
    done = ingest(source=mooring(tmp_path / "other", 1)[0].parent)
    assert done.status == 1
    assert f"{source}/20240501T000000Z.wav: the recording is empty" in done.out


@pytest.mark.parametrize("settle", ["delete", "exclude"])
def test_a_sud_file_fails_until_it_is_deleted_or_excluded(ingest, source, settle):
    record(source / "1.240501000000.wav")
    (sud := source / "1.240501000000.sud").write_bytes(b"\1" * 100)
    done = ingest()
    assert done.status == 1
    assert f"{sud}: this is a compressed SoundTrap" in done.out
    if settle == "delete":
        sud.unlink()
    assert ingest(*["--exclude=*.sud"] * (settle == "exclude")).status == 0


def test_excluded_and_deleted_files_are_said_to_count_until_they_are_pruned(ingest, source, out, tmp_path):
    deck, deleted, kept = mooring(source, 3)
    unplugged = record(tmp_path / "disk2" / "a.wav", "hh")
    ingest()
    ingest("--name=sea", source=unplugged.parent)
    deleted.unlink(), unplugged.unlink()
    assert f"2 excluded or deleted file(s), such as {deck}, still" in ingest("--exclude", deck.name).out
    assert "removed" not in ingest("--prune", source=kept).out
    assert "a run of its own" in ingest("--prune", "--shard=0/2").err
    assert table(out)["file"].nunique() == 4
    assert "rows of 2 excluded or deleted file(s) were" in ingest("--exclude", deck.name, "--prune").out
    assert set(table(out)["file"]) == {str(kept), str(unplugged)}


def test_a_file_that_turns_bad_keeps_its_rows_and_says_so(ingest, source, out):
    (path,) = mooring(source, 1)
    ingest()
    before = parts(out)
    path.write_bytes(b"not audio, not any more, not at all")
    assert "its earlier rows are kept" in ingest().out
    assert parts(out) == before


def test_a_cut_off_file_is_labelled_and_named(ingest, source, out):
    (path,) = mooring(source, 1)
    path.write_bytes(path.read_bytes()[:64_044])
    ingest()
    assert f"{path}: the recording is cut off" in ingest().out
    assert len(table(out)) == 2


def test_a_rerun_redoes_exactly_what_changed(ingest, source, out, tmp_path):
    touched, resized, _ = mooring(source, 3)
    model = tone_bundle(tmp_path / "m").path

    def redone(*options):
        before = parts(out)
        assert ingest(*options, model=model).status == 0
        return sum(before.get(name) != stamp for name, stamp in parts(out).items())

    assert (redone(), redone(), redone("--hop-s=1")) == (3, 0, 0)
    os.utime(touched, ns=(0, touched.stat().st_mtime_ns + 1))
    modified_ns = resized.stat().st_mtime_ns
    os.utime(record(resized, "l"), ns=(0, modified_ns))
    assert (redone(), redone("--hop-s=0.5"), redone(), redone("--channel=1")) == (2, 3, 3, 3)
    tone_bundle(model, version="2")
    assert redone() == 3
    tone_bundle(model, version="2", thresholds=[0.1, 0.2])
    assert (redone(), Store(out).model().card.thresholds) == (0, [0.1, 0.2])
    tone_bundle(model, version="2", min_bandwidth_hz=[1, 1])
    assert redone() == 3
    ingest(model=model, out=tmp_path / "clean")
    same_rows(out, tmp_path / "clean")


def test_two_models_read_each_file_once_and_give_their_own_rows(ingest, source, out, tmp_path, monkeypatch):
    mel = FRONTEND.mel.model_copy(update={"sample_rate": 12_000, "fmax_hz": 6000, "window_s": 0.75})
    other = tone_bundle(tmp_path / "other", frontend=LevelFreePcen(mel=mel)).path
    paths, opened, open_url = mooring(source, 2, "lh." * 13), [], labelling.open_url
    monkeypatch.setattr(labelling, "open_url", lambda url: opened.append(url) or open_url(url))
    ingest("--model", other)
    assert opened == list(map(str, paths))
    ingest(out=tmp_path / "apart")
    ingest(out=tmp_path / "apart", model=other)
    same_rows(out, tmp_path / "apart")
    assert (
        "choose one of the store's models" in otolith("export", out, "--format=csv", "--out", out / "x").err
    )


def test_equal_names_stay_apart_and_so_do_equally_named_folders(ingest, out, tmp_path):
    paths = [record(tmp_path / site / "audio" / day / "1.wav") for site in "ab" for day in "xy"]
    for site in "abab":
        ingest(source=tmp_path / site / "audio")
    assert table(out).groupby("file")["deployment"].agg(list).to_dict() == {
        str(path): [name] * 3 for path, name in zip(paths, ["audio"] * 2 + ["audio-2"] * 2, strict=True)
    }
    assert "overlaps the store's audio, audio-2" in ingest(source=tmp_path).err


def test_other_ways_to_name_the_same_files_add_no_rows(ingest, source, out, tmp_path, monkeypatch):
    record(source / "[x]" / "a.wav")
    record(source / "[x]" / ".hidden.wav")
    ingest()
    before = parts(out)
    (tmp_path / "link").symlink_to(source)
    monkeypatch.chdir(tmp_path)
    for name in ("sea/", "link", "sea/[x]", "sea/[x]/a.wav", "sea/**/*.wav", "sea/*", f"file://{source}"):
        assert "1 already done" in ingest(source=name).out, name
    assert parts(out) == before


def test_a_moved_or_renamed_deployment_keeps_its_scores_zone_and_verdicts(ingest, source, out, tmp_path):
    record(source / "20240501_120000.wav")
    ingest("--zone=+02:00")
    judge(Store(out), Store(out).records()[0], 0.0, "low", True)
    moved = source.rename(tmp_path / "elsewhere")
    assert "0 labelled, 0 failed, 1 retimed" in ingest(source=moved).out
    assert "0 labelled, 0 failed, 1 retimed" in ingest("--name=M1", source=moved).out
    assert "M1: 1 file(s): 1 already done" in ingest(source=moved).out
    ingest("--name=M1", "--zone=+02:00", source=moved, out=tmp_path / "clean")
    same_rows(out, tmp_path / "clean")
    (verdict,) = Store(out).verdicts.read(Store(out).records())
    assert (verdict.deployment, verdict.url) == ("M1", str(moved / "20240501_120000.wav"))


@pytest.mark.parametrize("move", ["rename", "copy"])
def test_verdicts_follow_a_file_to_another_name_or_disk_and_through_new_scores(
    ingest, source, out, export, move
):
    (path,) = mooring(source, 1)
    ingest()
    judge(Store(out), Store(out).records()[0], 0.0, "low", True)
    if move == "rename":
        path.rename(moved := source / "20240601T000000Z.wav")
    else:
        shutil.copy(path, moved := record(source / "archive" / path.name))
        path.unlink()
    for options in ([], ["--hop-s=0.5"]):
        ingest(*options)
        assert set(table(out)["file"]) == {str(moved)}
        day = read_csv(export("csv", "--rows=days"))[0]
        assert (day["start"][:10].replace("-", ""), day["confirmed"]) == (moved.name[:8], "1")


def test_a_verdict_does_not_pass_to_other_audio_at_the_same_path(ingest, source, out, export):
    (path,) = mooring(source, 1)
    ingest()
    judge(Store(out), Store(out).records()[0], 0.0, "low", True)
    for seed, confirmed in [(0, "1"), (1, "0")]:
        record(path, "l.hb", seed=seed)
        assert "1 labelled" in ingest().out
        assert read_csv(export("csv", "--rows=days"))[0]["confirmed"] == confirmed


def twin(folder, script):
    """Recorders on one schedule write files of one name, size and modification time."""
    os.utime(record(folder / "20240501T000000Z.wav", script), (1714521604, 1714521604))
    return folder


@pytest.mark.parametrize(("mount", "options"), [("other", []), ("sea", ["--name=other"])])
def test_another_recorders_card_never_takes_the_rows_of_an_unplugged_one(
    ingest, source, tmp_path, export, mount, options
):
    ingest(source=twin(source, "ll.."))
    shutil.rmtree(source)
    ingest(*options, source=twin(tmp_path / mount, "hh.."))
    events = read_csv(export("csv", "--rows=events"))
    assert [(it["deployment"], it["class"]) for it in events] == [("other", "high"), ("sea", "low")]


def test_twin_files_that_move_together_keep_their_own_scores(ingest, source, out, tmp_path):
    twin(source / "a", "ll.."), twin(source / "b", "hh..")
    ingest("--name=array")
    moved = source.rename(tmp_path / "moved")
    assert "0 labelled, 0 failed, 2 retimed" in ingest(source=moved).out
    ingest("--name=array", source=moved, out=tmp_path / "clean")
    same_rows(out, tmp_path / "clean")


def test_a_copy_does_not_take_the_rows_of_an_original_that_is_still_there(ingest, source, out, tmp_path):
    mooring(source, 1)
    ingest()
    ingest(source=shutil.copytree(source, tmp_path / "copy"))
    shutil.rmtree(source)
    assert "copy: 1 file(s): 1 already done" in ingest(source=tmp_path / "copy").out
    assert set(table(out)["deployment"]) == {"sea", "copy"}


def test_a_zone_is_asked_for_then_applied_without_scoring_and_remembered(ingest, source, out):
    record(source / "7817.230831000000.wav")
    assert "--zone" in ingest().out
    assert table(out)["time"].isna().all()
    assert "0 labelled, 0 failed, 1 retimed" in ingest("--zone=-08:00").out
    assert ingest().out.splitlines() == [
        "sea: 1 file(s): 1 already done, 0 labelled, 0 failed",
        "Recorded from 2023-08-31T08:00:00Z to 2023-08-31T08:00:03Z",
    ]
    assert table(out)["time"][0] == at("2023-08-31T08:00Z")
    (source / "7817.230831000000.log.xml").write_text('<X SamplingStartTimeUTC="2023-08-31T04:00:02"/>')
    ingest()
    assert table(out)["time"][0] == at("2023-08-31T04:00:02Z")


def test_deck_time_and_calibration_tones_are_neither_effort_nor_detections(ingest, source, tmp_path, export):
    for hour in "012":
        record(source / f"rec 010524-{hour:0>2}00.wav", "llllll")
    (described := tmp_path / "deployment.toml").write_text(
        '\ufeffname = "M1"\r\nzone = "UTC"\r\nname_pattern = "%d%m%y-%H%M"\r\nskip_s = 1.5\r\n'
        'in_water = 2024-05-01T02:30:00+02:00\r\nout_of_water = "2024-05-01 02:00:04Z"\r\n',
        "utf-8",
    )
    assert "1 file(s) lie wholly outside the time in the water" in ingest("--deployment", described).out
    events = [(it["time"], it["end_s"]) for it in read_csv(export("csv", "--rows=events"))]
    assert events == [("2024-05-01T01:00:02.000000Z", "6"), ("2024-05-01T02:00:02.000000Z", "4")]
    assert [it["effort_s"] for it in read_csv(export("csv", "--rows=hours"))[:8:2]] == ["0", "4", "2", "0"]
    first = read_csv(export("csv"))[0]
    assert (first["flags"], first["low"]) == ("out_of_water skipped", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezone = 'UTC'", "'timezone' is not one of name, site"),
        ("zone = UTC", "is not TOML"),
        ("", "is empty"),
        ("zone = 'CST'", "'CST' is not a zone"),
        ("in_water = 2024-05-01T12:00:00", "with a zone"),
        ("in_water = 2024-05-01", "with a zone"),
        ("in_water = 2024-05-02T00:00:00Z\nout_of_water = 2024-05-01T00:00:00Z", "must be later"),
        ("latitude = 95\nlongitude = 0", "latitude"),
        ("latitude = 5", "together"),
    ],
)
def test_a_wrong_deployment_file_is_explained_before_any_work(ingest, source, out, tmp_path, text, message):
    mooring(source, 1)
    (tmp_path / "d.toml").write_text(text)
    assert message in ingest("--deployment", tmp_path / "d.toml").err
    assert not out.exists()


def test_no_event_or_effort_spans_a_gap_in_a_harp_file(ingest, source, export):
    start = at("2013-05-15T23:45:00Z")
    pieces = [(start, 2), (start + timedelta(hours=1), 2.5), (start + timedelta(hours=2), 2.5)]
    source.mkdir()
    (source / "a.x.wav").write_bytes(harp_file("lllllll", pieces))
    ingest()
    events = [
        (it["time"][:21], it["start_s"], it["end_s"]) for it in read_csv(export("csv", "--rows=events"))
    ]
    assert events == [
        ("2013-05-15T23:45:00.0", "0", "2"),
        ("2013-05-16T00:45:00.0", "2", "4"),
        ("2013-05-16T01:45:00.5", "5", "7"),
    ]
    assert [it["effort_s"] for it in read_csv(export("csv", "--rows=days"))[::2]] == ["2", "4"]


def test_times_have_not_drifted_after_an_hour_of_short_hops(ingest, source, out, tmp_path):
    mel = FRONTEND.mel.model_copy(
        update={"sample_rate": 1000, "fmax_hz": 500, "n_fft": 128, "hop_length": 512}
    )
    model = tone_bundle(tmp_path / "m", frontend=LevelFreePcen(mel=mel), min_bandwidth_hz=[0, 0]).path
    record(source / "20240501T000000Z.wav", "." * 3601, rate=1102)
    ingest("--hop-s=0.1", model=model)
    rows = table(out)
    np.testing.assert_array_equal(rows["start_s"], np.arange(36_001) / 10)
    assert (rows["time"] == pd.date_range("2024-05-01T00:00Z", periods=36_001, freq="100ms")).all()


def test_a_source_without_audio_or_a_folder_in_use_is_an_error(ingest, source, out, tmp_path):
    assert "no such file or folder" in ingest().err
    source.mkdir()
    (source / "notes.txt").touch()
    assert "holds no WAV" in ingest().err
    assert not out.exists()
    mooring(source, 1)
    assert "is not a store and is not empty" in ingest(out=source).err
    assert "I from 0 to N-1" in ingest("--shard=4/4").err
    ingest()
    (out / "store.json").write_text(json.dumps({"format_version": 2}))
    assert "format version 2" in ingest().err


def test_a_damaged_part_stops_an_export_and_is_redone_by_ingestion(ingest, source, out, tmp_path):
    mooring(source, 2)
    ingest()
    expected, part = table(out), next(out.glob("segments/*"))
    part.write_bytes(part.read_bytes()[:100])
    assert f"cannot read {part}" in otolith("export", out, "--format=csv", "--out", tmp_path / "x").err
    assert "1 labelled" in ingest().out
    assert table(out).equals(expected)


def test_a_name_that_is_not_utf8_is_labelled_once_and_exported(ingest, source, export):
    record(source / "a.wav").rename(Path(os.fsdecode(bytes(source) + b"/caf\xe9.wav")))
    ingest()
    assert "1 already done" in ingest().out
    assert read_csv(export("csv"))[0]["file"].endswith("caf\\xe9.wav")
