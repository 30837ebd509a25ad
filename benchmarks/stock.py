"""What a user would write with stock tools: librosa, then PyTorch's plain export, a segment at a time.

The **stock pipeline**, the baseline of the benchmarks, is this with the paper's CMLC in onnxruntime. Nothing
here imports Otolith, so a change to the product moves neither a peer's time nor its scores.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import librosa
import numpy as np

Transform = Callable[[np.ndarray], np.ndarray]

GRAPH_FILE, FRONT_END_FILE = "plain.onnx", "frontend.json"


def mel_power(mel: dict[str, Any]) -> Transform:
    """Samples to (bands, frames). The filters are built once, which `melspectrogram` would not do."""
    rate, n_fft, limits_hz = mel["sample_rate"], mel["n_fft"], np.array([mel["fmin_hz"], mel["fmax_hz"]])
    if mel["mel_scale"] == "slaney":
        bank = librosa.filters.mel(
            sr=rate, n_fft=n_fft, n_mels=mel["n_mels"], fmin=limits_hz[0], fmax=limits_hz[1]
        )
    else:
        # HTK's scale is the same curve with its break at 700 Hz, so stretch the frequencies to match.
        stretch = 700 / mel["break_hz"]
        low, high = stretch * limits_hz
        bank = stretch * librosa.filters.mel(
            sr=stretch * rate, n_fft=n_fft, n_mels=mel["n_mels"], fmin=low, fmax=high, htk=True
        )

    def power(samples: np.ndarray) -> np.ndarray:
        samples = samples - samples.mean() if mel["remove_dc"] else samples
        return (
            bank @ np.abs(librosa.stft(samples, n_fft=n_fft, hop_length=mel["hop_length"], center=False)) ** 2
        )

    return power


def paper_pcen(power: np.ndarray, spec: dict[str, Any], bandwidth_hz: float) -> np.ndarray:
    energy = power * spec["amplitude_scale"] ** 2
    return librosa.pcen(
        energy,
        b=1 - spec["smoothing"],
        gain=spec["alpha"],
        bias=spec["delta"],
        power=spec["r"],
        eps=spec["eps"],
        zi=spec["smoothing"] * energy[:, :1],
    )[None]


def level_free_pcen(power: np.ndarray, spec: dict[str, Any], bandwidth_hz: float) -> np.ndarray:
    """librosa has no such compression, so this is its definition in NumPy and SciPy."""
    from scipy.signal import lfilter

    mel, eps, smoothing = spec["mel"], spec["eps"], spec["smoothing"]
    low, high = np.log1p(np.array([mel["fmin_hz"], mel["fmax_hz"]]) / mel["break_hz"])
    centres_hz = mel["break_hz"] * np.expm1(np.linspace(low, high, mel["n_mels"] + 2)[1:-1])
    heard = centres_hz < spec["usable_bandwidth"] * bandwidth_hz
    power = power * heard[:, None]
    medians = _lower_median(power)
    typical = _lower_median(medians[heard & (centres_hz < spec["reference_fmax_hz"]), 0])
    reference = np.maximum(typical, power.max() / spec["dynamic_range"])
    energy, steady = power / reference, medians / reference
    taps = np.float32([1 - smoothing]), np.float32([1, -smoothing])
    level, _ = lfilter(*taps, np.minimum(energy, spec["ceiling"] * steady), zi=smoothing * steady)
    return np.stack([np.log1p(energy / (eps + level)), np.log10(eps + energy)])


def _lower_median(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[..., (values.shape[-1] - 1) // 2, None]


def in_onnxruntime(graph: Path) -> Transform:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda features: session.run(None, {name: features})[0]


def in_openvino(graph: Path) -> Transform:
    """At OpenVINO's default precision, which is bfloat16 where the CPU has it, and with a fixed batch."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # importing it sends telemetry
    import openvino

    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape([1, *(size.get_length() for size in list(model.input().partial_shape)[1:])])
    request = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
    return lambda features: request.infer([features])[0]


COMPRESSIONS = {"ms-pcen": paper_pcen, "level-free-pcen": level_free_pcen}
RUNTIMES = {"onnxruntime": in_onnxruntime, "OpenVINO": in_openvino}


class StockPipeline:
    """`folder` holds a plain export and its front end's parameters."""

    def __init__(self, folder: Path, runtime: str = "onnxruntime") -> None:
        self.spec = json.loads((folder / FRONT_END_FILE).read_text())
        self.power, self.compress = mel_power(self.spec["mel"]), COMPRESSIONS[self.spec["kind"]]
        self.network = RUNTIMES[runtime](folder / GRAPH_FILE)

    def scores(
        self, source: Path | IO[bytes], hop_s: float | None = None, duration_s: float | None = None
    ) -> np.ndarray:
        """(rows, classes) for every whole window, in order of time and then channel."""
        rate, window_s = self.spec["mel"]["sample_rate"], self.spec["mel"]["window_s"]
        samples, recorded_rate = librosa.load(source, sr=None, mono=False, duration=duration_s)
        channels = np.atleast_2d(librosa.resample(samples, orig_sr=recorded_rate, target_sr=rate))
        length, hop, rows = round(window_s * rate), round((hop_s or window_s) * rate), []
        for start in range(0, channels.shape[1] - length + 1, hop):
            for window in channels[:, start : start + length]:
                features = self.compress(self.power(window), self.spec, recorded_rate / 2)
                rows.append(self.network(features[None].astype(np.float32, copy=False))[0])
        return np.array(rows)


def classify(folder: str, runtime: str, recording: str) -> None:
    """As a script."""
    print(StockPipeline(Path(folder), runtime).scores(Path(recording)))


def serve(folder: str, runtime: str) -> None:
    """Behind a plain FastAPI route, on a free port."""
    import io
    import socket

    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    app, pipeline = FastAPI(), StockPipeline(Path(folder), runtime)

    @app.post("/v1/classify")
    async def label(request: Request) -> JSONResponse:
        scores = pipeline.scores(io.BytesIO(await request.body()))
        return JSONResponse({"segments": [{"scores": row} for row in scores.tolist()]})

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
