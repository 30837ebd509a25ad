import crowsetta
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ingest.kit import calls, fill, judge, mooring, otolith, read_csv, record
from otolith.inference.events import find_events
from otolith.ingest.deployment import Deployment
from runtime.kit import tone_bundle

THREE_MINUTES = 0, 1, 60, 70, 130, 179
PARS = "--organization=ORG", "--detector=DET"


@pytest.fixture
def three_files(ingest, source):
    """Their names sort against their times."""
    scripts = {
        "c_20240501T000000Z": ".ll........",
        "b_20240501T010000Z": "." * 11,
        "a_20240501T020000Z": "...h.....ll",
    }
    paths = [record(source / f"{name}.wav", script, seconds=10.6) for name, script in scripts.items()]
    ingest()
    return paths


def test_raven_times_are_right_after_a_file_with_no_detection(three_files, export):
    path = export("raven")
    boxes = crowsetta.formats.bbox.Raven.from_file(path).to_bbox()
    assert [(box.label, box.onset, box.offset, box.high_freq) for box in boxes] == [
        ("low", 1, 3, 8000),
        ("high", 24.2, 25.2, 8000),
        ("low", 30.2, 31.8, 8000),
    ]
    rows = pd.read_csv(path, sep="\t")
    assert rows["Begin Path"].tolist() == [str(three_files[index]) for index in (0, 2, 2)]
    assert (rows["Selection"].tolist(), rows["File Offset (s)"].tolist()) == ([1, 2, 3], [1, 3, 9])


def test_each_file_gets_its_own_table_and_label_track(three_files, export):
    raven, audacity = (sorted(export(kind, "--per-file").iterdir()) for kind in ("raven", "audacity"))
    assert [path.name for path in audacity] == [f"{path.stem}.txt" for path in sorted(three_files)]
    expected = [("high", 3, 4), ("low", 9, 10.6)]
    boxes = crowsetta.formats.bbox.Raven.from_file(raven[0]).to_bbox()
    assert [(box.label, box.onset, box.offset) for box in boxes] == expected
    segments = crowsetta.formats.seq.AudSeq.from_file(audacity[0]).to_seq().segments
    assert [(it.label, it.onset_s, it.offset_s) for it in segments] == expected
    assert (len(raven[1].read_text().splitlines()), audacity[1].read_text()) == (1, "")


def test_files_of_one_name_get_tables_of_their_own_and_no_analysts_is_replaced(ingest, source, out, export):
    for name in ("a/1.wav", "a/1.flac", "b/1.wav"):
        record(source / name)
    ingest()
    folder = export("audacity", "--per-file")
    written = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.txt"))
    assert written == ["a/1.flac.txt", "a/1.wav.txt", "b/1.txt"]
    (folder / "b/1.txt").write_text("mine")
    assert "--overwrite" in otolith("export", out, "--format=audacity", "--out", folder).err
    assert (folder / "b/1.txt").read_text() == "mine"


@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=1, max_size=12))
def test_events_are_the_connected_runs_of_each_class_and_channel(grid):
    positive = np.array(grid).reshape(-1, 2, 2)  # seconds, channels, classes
    scores = np.random.default_rng(0).random(positive.shape)
    expected = [
        (run.start, run.stop, channel + 1, "ab"[index], scores[run, channel, index].max())
        for channel, index in np.ndindex(2, 2)
        for (run,) in ndimage.find_objects(ndimage.label(positive[:, channel, index])[0])
    ]
    start_s, channel = np.arange(len(grid)).repeat(2), np.tile([1, 2], len(grid))
    found = find_events(start_s, start_s + 1, channel, scores.reshape(-1, 2), positive.reshape(-1, 2), "ab")
    assert found == sorted(expected)


def test_the_csv_agrees_with_classify_at_any_threshold(ingest, source, bundle, export, tmp_path):
    mooring(source, 2)
    record(source / "slow.wav", "l.", rate=4000)
    ingest()
    for threshold in ("--threshold=0.5", "--threshold=low=0.01"):
        done = otolith("classify", source, "--model", bundle.path, "--format=csv", threshold)
        (tmp_path / "expected.csv").write_text(done.out)
        exported = pd.read_csv(export("csv", threshold)).drop(columns="deployment")
        pd.testing.assert_frame_equal(exported, pd.read_csv(tmp_path / "expected.csv"), check_dtype=False)


def test_names_that_look_like_formulas_stay_text(store, tmp_path, export):
    bundle = tone_bundle(tmp_path / "@m", classes=['=a,"b"', "-c\td"])
    fill(store, bundle, "2024-05-01T00:00Z", [[0.9, 0.9]], deployment=Deployment(name="+sea"), url="=1\n.wav")
    tables = [read_csv(export("csv", f"--rows={rows}")) for rows in ("segments", "events", "hours", "days")]
    tables.append(read_csv(export("pars", *PARS, '--pars-code==a,"b"=X:Y', "--protocol==1")))
    assert (tables[1][1]["file"], tables[1][1]["class"]) == ("'=1\n.wav", '\'=a,"b"')
    cells = [cell for rows in tables for row in rows for cell in [*row, *row.values()]]
    for kind, width in {"raven": 11, "audacity": 3}.items():
        lines = [line.split("\t") for line in export(kind).read_text().splitlines()]
        assert {len(line) for line in lines} == {width}
        cells += [cell for line in lines for cell in line]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_netcdf_keeps_deployments_apart_and_marks_time_without_effort(store, bundle, export):
    north = Deployment(name="north", site="Sé", latitude=38.5, longitude=-9)
    fill(store, bundle, "2024-05-01T02:00Z", calls(180, *THREE_MINUTES), deployment=north)
    fill(store, bundle, "2024-05-02T05:00Z", calls(180))
    with xarray.open_dataset(path := export("netcdf"), engine="h5netcdf") as dataset:
        low = dataset.sel(sound_class="low")
        np.testing.assert_array_equal(low["daily_present"], [[1, np.nan], [np.nan, 0]])
        np.testing.assert_array_equal(low["latitude"], [38.5, np.nan])
        hours = low.sel(deployment="north", time=slice("2024-05-01T01", "2024-05-01T02"))
        np.testing.assert_array_equal(hours["hourly_positive_minutes"], [np.nan, 3])
        assert (hours["hourly_effort_s"].values.tolist(), hours["site"].item()) == ([0, 180], "Sé")
        assert "at least 3 positive minute" in dataset.attrs["presence_rule"]
    with h5py.File(path) as file:
        assert file["time"].attrs["units"].startswith("seconds since 1970-01-01")
        assert file["time_bounds"][0].tolist() == [1714521600, 1714525200]


def test_pars_tells_confirmed_from_possible_absent_and_unavailable_days(store, tmp_path, export):
    bundle = tone_bundle(tmp_path / "m", classes=["clicks", "tonal"])
    clicks = calls(180, *THREE_MINUTES)
    both = clicks[:, [0, 0]]
    judge(store, fill(store, bundle, "2024-05-01T00:00Z", both), 60.0, "tonal", True)
    fill(store, bundle, "2024-05-02T00:00Z", clicks)
    fill(store, bundle, "2024-05-03T00:00Z", both)
    fill(store, bundle, "2024-05-04T00:00Z", calls(180, 7))
    fill(store, bundle, "2024-05-06T00:00Z", calls(10, 1, 2))
    rows = read_csv(export("pars", *PARS))
    fields = "effort_secs", "call_type_code", "n_validated", "result_code"
    assert [tuple(row[f"detection_{field}"] for field in fields) for row in rows] == [
        ("180", "OD_WHIS", "1", "DETECTED"),
        ("180", "OD_CLICK_IMP", "0", "POSSIBLY_DETECTED"),
        ("180", "OD_MIX", "0", "POSSIBLY_DETECTED"),
        ("180", "", "", "NOT_DETECTED"),
        ("0", "", "", "NOT_AVAILABLE"),
        ("10", "OD_CLICK_IMP", "0", "POSSIBLY_DETECTED"),
    ]
    assert len(rows[0]) == 24
    assert list(rows[1].values())[:9] == [
        *(
            "ORG",
            "sea",
            "UNDO",
            "2024-05-01T00:00:00Z",
            "2024-05-07T00:00:00Z",
            "16",
            "0",
            "8",
            "POST_PROCESSED",
        )
    ]
    assert list(rows[1].values())[13:15] == ["2024-05-02T00:00:00Z", "2024-05-03T00:00:00Z"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format=pars"], "--organization and --detector"),
        (["--format=pars", *PARS], "--pars-code low="),
        (["--format=netcdf"], "no recording has a known start time"),
        (["--format=csv", "--threshold=whale=0.5"], "not one of the classes"),
        (["--format=csv", "--deployment=x"], "it has sea"),
        (["--format=csv", "--out=sea/a.wav"], "named like a recording"),
        (["--format=csv", "--out=store/store.json"], "part of the store"),
    ],
)
def test_a_refused_export_says_why_and_leaves_the_last_one(
    ingest, source, out, monkeypatch, options, message
):
    record(source / "a.wav")
    ingest()
    monkeypatch.chdir(out.parent)
    (last := out.parent / "last").write_text("kept")
    done = otolith("export", out, "--out", last, *options)
    assert (done.status, last.read_text(), list(out.parent.glob(".*"))) == (1, "kept", [])
    assert message in done.err


def test_two_versions_of_a_model_are_never_mixed(store, out, tmp_path, export):
    for version in "12":
        fill(store, tone_bundle(tmp_path / "m", version=version), f"2024-05-0{version}T00:00Z", calls(3))
    assert "m@1, m@2" in otolith("export", out, "--format=csv", "--model=m", "--out", tmp_path / "x").err
    assert {row["time"][:10] for row in read_csv(export("csv", "--model=m@2"))} == {"2024-05-02"}
