import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from typer.testing import CliRunner

from otolith.cli import app, main
from runtime.kit import OTOLITH, encode, scene


@pytest.fixture
def classify(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("1.wav").write_bytes(encode(scene("ll.h.", seconds=4.25)))
    Path("2.WAV").write_bytes(encode(scene("...", 44_100, 2.6), 44_100))
    Path("3.flac").write_bytes(encode(np.column_stack([scene("..."), scene(".bl")]), format="FLAC"))
    return lambda *arguments: CliRunner().invoke(app, ["classify", f"--model={bundle.path}", *arguments])


def test_json_is_the_python_result_with_the_files_name(classify, classifier):
    options = ["--hop-s=0.5", "--threshold=low=0.1", "--start-time=2024-05-01T12:00:00Z", "--channel=2"]
    printed = json.loads(classify("3.flac", "--format=json", *options).stdout)
    expected = classifier.classify(
        "3.flac", hop_s=0.5, threshold={"low": 0.1}, start_time="2024-05-01T12:00:00Z", channel=2
    )
    assert printed == expected.model_dump(mode="json") | {
        "file": "3.flac",
        "latency_ms": printed["latency_ms"],
    }


def test_the_table_names_what_is_present(classify):
    _, head, *rows = classify("1.wav").stdout.strip().splitlines()
    assert head.split() == ["channel", "start_s", "end_s", "low", "high", "labels"]
    assert [row.split()[5:] for row in rows[:4]] == [["low"], ["low"], [], ["high"]]
    assert rows[4].endswith("(partial)")


def test_csv_leaves_unheard_classes_blank_and_keeps_names_as_text(classify):
    Path("=1+1,x.wav").write_bytes(encode(scene("l", 4000), 4000))
    done = classify("=1+1,x.wav", "1.wav", "--format=csv")
    first, *others = csv.DictReader(io.StringIO(done.stdout))
    assert (first["file"], first["low"], first["high"], first["high_score"]) == ("'=1+1,x.wav", "1", "", "")
    assert [row["low"] for row in others] == ["1", "1", "0", "0", "0"]
    assert "no scores for high" in done.stderr


def test_raven_times_run_on_through_files_without_detections(classify):
    rows = list(csv.DictReader(io.StringIO(classify(".", "--format=raven").stdout), delimiter="\t"))
    numbers = ["Selection", "Channel", "Begin Time (s)", "End Time (s)", "File Offset (s)"]
    assert [
        (Path(row["Begin Path"]).name, row["Annotation"], *(float(row[key]) for key in numbers))
        for row in rows
    ] == [
        ("1.wav", "low", 1, 1, 0, 2, 0),
        ("1.wav", "high", 2, 1, 3, 4.25, 3),
        ("3.flac", "high", 3, 2, 7.85, 8.85, 1),
        ("3.flac", "low", 4, 2, 7.85, 9.85, 1),
    ]


def test_audacity_labels_merge_overlapping_segments(classify):
    printed = classify("3.flac", "--format=audacity", "--hop-s=0.1", "--threshold=low=0,high=1").stdout
    assert printed == "0.000000\t3.000000\tlow (channel 1)\n0.000000\t3.000000\tlow (channel 2)\n"


def test_a_bad_file_is_reported_and_the_folder_is_finished(classify, bundle):
    Path("2.sud").write_bytes(b"\1" * 99)
    Path("._1.wav").write_bytes(b"\0\5\x16\7")
    command = [*OTOLITH, "classify", ".", "--format=json", f"--model={bundle.path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [json.loads(line)["file"] for line in done.stdout.splitlines()] == ["1.wav", "2.WAV", "3.flac"]
    failure, summary = done.stderr.splitlines()
    assert failure.startswith("Error: 2.sud: this is a compressed SoundTrap")
    assert (summary, done.returncode) == ("Error: 1 of 4 recordings could not be labelled", 1)


def test_mistakes_stop_the_command_before_any_output(classify):
    Path("empty").mkdir()
    for arguments, words in [
        (["empty"], "holds no"),
        ([".", "--threshold=5"], "0 to 1"),
        ([".", "--start-time=2024-05-01T12:00:00Z"], "one recording"),
    ]:
        done = classify(*arguments)
        assert (done.stdout, words in str(done.exception)) == ("", True)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "otolith", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "classify" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "onnxruntime", "bentoml", "pydantic"}


def test_thresholds_given_one_by_one_all_count(classify):
    printed = classify("1.wav", "--format=json", "--threshold=low=0", "--threshold=high=0").stdout
    assert [row["labels"] for row in json.loads(printed)["segments"]] == [[1, 1]] * 5


def test_a_missing_zone_is_in_each_result_and_on_the_terminal_once(classify):
    names = ["sea_20240501_120000.wav", "sea_20240501_130000.wav"]
    for name in names:
        Path(name).write_bytes(encode(scene("l")))
    done = classify(*names, "--format=json")
    assert (done.stdout.count("has no zone"), done.stderr.count("has no zone")) == (2, 1)


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        ("train", "matplotlib", "train"),
        ("report", "matplotlib", "ingest"),
        ("review", "matplotlib", "agile"),
        ("agile", "torch", "train"),
        ("agile", "tf2onnx", "savedmodel"),
    ],
)
def test_a_missing_module_is_sought_first_in_the_commands_own_extra(command, module, extra, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["otolith", command])
    monkeypatch.setattr("otolith.cli.app", mock.Mock(side_effect=ModuleNotFoundError(name=module)))
    with pytest.raises(SystemExit, match=rf"needs {module}.*\[{extra}\]"):
        main()
