import json
import os

import pytest

from otolith import Classifier, OtolithError
from otolith.inference.bundle import load_bundle
from runtime.kit import tone_bundle


def test_a_bundle_reads_back_and_its_version_follows_its_content(tmp_path):
    first = tone_bundle(tmp_path / "a")
    assert load_bundle(tmp_path / "a") == first
    assert tone_bundle(tmp_path / "b").card.version == first.card.version
    assert tone_bundle(tmp_path / "b", thresholds=[0.5, 0.6]).card.version != first.card.version
    assert tone_bundle(tmp_path / "b", version="2").card.version == "2"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.onnx", "x", "model.onnx does not match its checksum"),
        ("model.onnx", None, "model.onnx: No such file"),
        ("card.json", "{", "card.json: Invalid JSON"),
        ("card.json", json.dumps({"format_version": 2}), "format version 2"),
    ],
)
def test_a_damaged_bundle_is_named(tmp_path, name, content, words):
    file = tone_bundle(tmp_path / "mine").path / name
    file.write_text(content) if content else file.unlink()
    with pytest.raises(OtolithError, match=f"mine.*{words}"):
        load_bundle(tmp_path / "mine")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"graph": b"not onnx"}, "cannot load"),
        ({"classes": ["one"], "thresholds": [0.5], "min_bandwidth_hz": [0]}, "for 1 classes"),
    ],
)
def test_a_graph_that_does_not_fit_its_card_is_refused(tmp_path, fields, words):
    with pytest.raises(OtolithError, match=f"mine.*{words}"):
        Classifier(tone_bundle(tmp_path / "mine", **fields))


def test_an_unknown_model_lists_the_shipped_ones():
    with pytest.raises(OtolithError, match="soundscape"):
        load_bundle("sundscape")


def test_replacing_a_bundle_keeps_other_files(tmp_path):
    path = tone_bundle(tmp_path / "a").path
    (path / "notes").mkdir()
    (path / "notes" / "site.txt").write_text("mine")
    tone_bundle(path, version="new")
    assert (load_bundle(path).card.version, (path / "notes" / "site.txt").read_text()) == ("new", "mine")


@pytest.mark.parametrize("name", ["thesis.txt", "card.json"])
def test_a_folder_or_file_that_is_no_bundle_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(OtolithError, match="not a bundle"):
            tone_bundle(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_a_failed_write_leaves_the_old_bundle(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    old = tone_bundle(tmp_path / "a")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        tone_bundle(old.path, version="new")
    assert (load_bundle(old.path), list(tmp_path.iterdir())) == (old, [old.path])
