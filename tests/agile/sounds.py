"""Sounds, tables and stand-in models for the tests of embedders and experiments."""

import json

import numpy as np
import onnx
import soundfile
from onnx import TensorProto, helper, numpy_helper
from scipy.signal import chirp
from scipy.signal.windows import tukey

PERCH_SAMPLES = 160_000


def noise(rng, rate, seconds=3.0):
    return (0.01 * rng.standard_normal(round(rate * seconds))).astype(np.float32)


def with_sweep(samples, rate, *, at_s, from_hz, to_hz, seconds=0.8, level=0.03):
    times = np.arange(round(seconds * rate)) / rate
    result = samples.copy()
    result[round(at_s * rate) :][: len(times)] += (
        level * tukey(len(times)) * chirp(times, from_hz, seconds, to_hz)
    )
    return result


def write_sweeps(folder, *, rate=2000, files=4, windows=25, seed=0):
    """A table in which a fifth of the windows hold an upsweep, and another fifth a like downsweep."""
    rng, lines = np.random.default_rng(seed), ["file,start_s,end_s,group,up"]
    folder.mkdir()
    for file in range(files):
        pieces = []
        for window, kind in enumerate(rng.permutation(windows) % 5):
            samples, ends = noise(rng, rate), np.array([0.06, 0.12]) * rate * rng.uniform(0.9, 1.1)
            if kind < 2:
                from_hz, to_hz = ends[::-1] if kind else ends
                samples = with_sweep(samples, rate, at_s=rng.uniform(0, 2.1), from_hz=from_hz, to_hz=to_hz)
            pieces.append(samples)
            lines.append(f"{file}.wav,{3 * window},{3 * window + 3},day{file},{int(kind == 0)}")
        soundfile.write(folder / f"{file}.wav", np.concatenate(pieces), rate)
    (folder / "segments.csv").write_text("\n".join(lines) + "\n")
    return folder / "segments.csv"


def write_onnx_stand_in(path, *, batch="batch", opset=18):
    """Perch 2's signature: `inputs` to `embedding` and a classifier's `label`. Returns the same in NumPy."""
    rng = np.random.default_rng(0)
    basis, classifier = (rng.normal(size=shape).astype(np.float32) for shape in ((100, 1536), (1536, 400)))
    arrays = {"rows": np.array([0, -1, 100]), "basis": basis, "mean": np.full(1600, 1 / 1600, np.float32)}
    nodes = [
        helper.make_node("Reshape", ["inputs", "rows"], ["frames"]),
        helper.make_node("Abs", ["frames"], ["rectified"]),
        helper.make_node("MatMul", ["mean", "rectified"], ["inner"]),
        helper.make_node("MatMul", ["inner", "basis"], ["embedding"]),
        helper.make_node("MatMul", ["embedding", "classifier"], ["label"]),
    ]
    source, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size])
        for name, size in (("inputs", PERCH_SAMPLES), ("label", 400), ("embedding", 1536))
    )
    weights = [
        numpy_helper.from_array(array, name) for name, array in (arrays | {"classifier": classifier}).items()
    ]
    graph = helper.make_graph(nodes, "stand-in", [source], results, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9), path)
    return lambda frame: np.abs(frame).reshape(-1, 100).mean(axis=0) @ basis


def write_spec(folder, **changes):
    spec = {
        "name": "mine",
        "source": "model.onnx",
        "sample_rate": 32000,
        "window_s": 5,
        "output": "embedding",
    }
    (folder / "spec.json").write_text(json.dumps(spec | changes))
    return str(folder / "spec.json")


def perch_levelled(frame):
    centred = frame - frame.mean()
    return 0.25 * centred / np.abs(centred).max()


def cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)
