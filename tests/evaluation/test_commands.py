import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from onnx import TensorProto, helper
from typer.testing import CliRunner

from otolith.cli import app
from otolith.errors import OtolithError
from otolith.frontends import PaperPcen
from otolith.frontends.mel import MelSpectrogram
from otolith.inference.bundle import write_bundle
from otolith.inference.classifier import Classifier
from otolith_training.crnn.comparison import cross_validation
from otolith_training.crnn.comparison.system_specs import parse_systems
from otolith_training.crnn.settings import TrainSettings
from otolith_training.data.table import read_table
from otolith_training.evaluation.scoring import evaluate_model, score_table

RATE = 8000


def write_peak_detector(path, classes=("pings", "high_pings")):
    """A model that scores a window by its strongest onset. Its second class needs a wide band."""
    frontend = PaperPcen(
        mel=MelSpectrogram(sample_rate=RATE, n_fft=256, hop_length=128, n_mels=16, fmax_hz=4000)
    )
    nodes = [
        helper.make_node("Flatten", ["features"], ["flat"]),
        helper.make_node("ReduceMax", ["flat"], ["peak"], axes=[1]),
        helper.make_node("Constant", [], ["level"], value_floats=[4.5] * len(classes)),
        helper.make_node("Sub", ["peak", "level"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["scores"]),
    ]
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", *frontend.shape])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", len(classes)])
    graph = helper.make_graph(nodes, "peak", [features], [scores])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return write_bundle(
        path,
        {"model.onnx": model.SerializeToString()},
        classes=list(classes),
        thresholds=[0.5] * len(classes),
        min_bandwidth_hz=[0, 20_000][: len(classes)],
        frontend=frontend,
        graphs={"cpu": "model.onnx", "cuda": "model.onnx"},
        parameters=1,
    )


@pytest.fixture
def site(tmp_path):
    """Four recordings of three segments, each with one ping; their labels, a shuffled table and a model."""
    rng = np.random.default_rng(0)
    rows = []
    for n in range(4):
        audio, at_s = rng.normal(0, 0.001, 9 * RATE), 3 * (n % 3) + 1
        audio[at_s * RATE :][:400] += 0.5 * np.sin(np.arange(400))
        soundfile.write(tmp_path / f"{n}.wav", audio, RATE)
        (tmp_path / f"{n}.txt").write_text(f"{at_s}\t{at_s + 0.05}\tPings\n")
        rows += [f"{n}.wav,{start},{start + 3},g{n},0,{int(start == at_s - 1)}" for start in (0, 3, 6)]
    header = "file,start_s,end_s,group,high_pings,pings"
    (tmp_path / "table.csv").write_text("\n".join([header, *rng.permutation(rows)]))
    write_peak_detector(tmp_path / "model")
    return tmp_path


def otolith(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_table_s_scores_are_those_that_are_served(site):
    classifier, table = Classifier(site / "model", threads=1), read_table(site / "table.csv")
    served = [
        classifier.classify(file).segments[int(start_s // 3)].scores[0]
        for file, start_s in zip(table.files, table.start_s, strict=True)
    ]
    assert score_table(classifier, table).scores[:, 0] == pytest.approx(served, abs=1e-4)


@pytest.mark.parametrize("source", ["table.csv", "."])
def test_evaluate_matches_classes_by_name_in_a_table_or_a_folder(site, source):
    found = json.loads(otolith("evaluate", site / "model", site / source, "--json").stdout)
    assert (found["segments"], found["exact_match"], found["mean_average_precision"]) == (12, 1, 1)
    assert (found["classes"]["pings"]["positives"], found["classes"]["high_pings"]["negatives"]) == (4, 0)


def test_evaluate_needs_no_torch_and_says_what_it_left_out(site):
    program = "import sys; sys.modules['torch'] = None; from otolith.cli import main; main()"
    arguments = ["evaluate", site / "model", site / "table.csv", "--threshold", "0"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert "Accuracy 0.333" in done.stdout, done.stderr
    assert "too low for the class: high_pings 12" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("pings", "pongs", "are not the model's"), (",0,3,", ",0,9,", "longer than the model's 3 s window")],
)
def test_a_table_that_does_not_fit_the_model_names_the_cause(site, old, new, cause):
    path = site / "table.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(OtolithError, match=cause):
        evaluate_model(Classifier(site / "model", threads=1), read_table(path))


def test_each_system_can_change_the_shared_settings():
    found = parse_systems(["compact,cmlc:width=0.25:epochs=2", "br:simulation=no"], TrainSettings(steps=9))
    assert list(found.values()) == [
        TrainSettings(steps=9),
        TrainSettings(system="cmlc", width=0.25, epochs=2),
        TrainSettings(system="br", steps=9, simulation=False),
    ]


@pytest.mark.parametrize("text", ["resnet", "cmlc:depth=3", "cmlc:width=0", "cmlc:steps", ","])
def test_a_wrong_system_is_refused(text):
    with pytest.raises(OtolithError, match="--systems"):
        parse_systems([text], TrainSettings())


def test_compare_holds_groups_out_and_trains_only_what_is_missing(site, monkeypatch):
    trained = []

    def train(table, out, settings, *, work_dir):
        trained.append((settings.system, set(table.groups)))
        if len(trained) == 2:
            raise MemoryError
        return write_peak_detector(out, table.classes)

    def compare(systems):
        otolith("compare", site / "table.csv", "--systems", systems, "--folds", 2, "--out", site / "r.html")
        return json.loads((site / "r.json").read_text(encoding="utf-8"))

    monkeypatch.setattr(cross_validation, "train_bundle", train)
    monkeypatch.setattr("otolith_training.crnn.comparison.report.render_report", lambda comparison: "")
    with pytest.raises(MemoryError):
        compare("compact")
    report = compare("compact,hps")
    assert [system for system, _ in trained] == ["compact"] * 3 + ["hps"] * 2
    for fold, (_, groups) in zip(report["folds"], trained[-2:], strict=True):
        assert groups == {"g0", "g1", "g2", "g3"} - set(fold["groups"])
    assert [run["training_s"] is None for run in report["systems"]["compact"]["runs"]] == [False, True]
    assert report["systems"]["hps"]["quality"]["mean_average_precision"] == 1
    assert compare("compact,hps") == report

    table = site / "table.csv"
    table.write_text(table.read_text().replace(",0,0\n", ",0,1\n", 1))
    compare("hps")
    assert len(trained) == 7


def test_compare_trains_a_real_network(site):
    options = ["--systems", "compact:width=0.1", "--folds", 2, "--steps", 1, "--precision", "float32"]
    result = otolith(
        "compare", site, *options, "--cache-dir", site / "cache", "--out", site / "out" / "r.html"
    )
    found = json.loads((site / "out" / "r.json").read_text(encoding="utf-8"))["systems"]["compact:width=0.1"]
    assert found["quality"]["classes"]["Pings"]["positives"] == 4
    assert f"{found['parameters']:,}" in result.stdout
    assert f"{found['parameters']:,}" in (site / "out" / "r.html").read_text(encoding="utf-8")


def test_the_mean_is_over_classes_however_they_are_spelt(site):
    printed = otolith("evaluate", site / "model", site / "table.csv", "--mean-over=Pings", "--json").stdout
    assert json.loads(printed)["mean_average_precision"] == 1


def test_a_comparison_needs_positives_in_two_groups(site):
    (site / "few.csv").write_text("file,start_s,end_s,group,pings\n0.wav,0,3,a,1\n1.wav,0,3,b,0\n")
    table = read_table(site / "few.csv")
    with pytest.raises(OtolithError, match="positives in at least two groups"):
        cross_validation.cross_validate(table, np.arange(2), TrainSettings(), site / "runs", name="compact")
