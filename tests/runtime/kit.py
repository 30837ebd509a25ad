"""Hand-built bundles, recordings and servers for the runtime's tests."""

import http.client
import io
import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pytest
import soundfile
from onnx import TensorProto, helper, numpy_helper
from prometheus_client.parser import text_string_to_metric_families

from otolith.frontends import LevelFreePcen
from otolith.frontends.mel import MelSpectrogram
from otolith.inference.bundle import write_bundle

RATE = 16_000
TONES_HZ = {"low": 500, "high": 5000}
FRONTEND = LevelFreePcen(
    mel=MelSpectrogram(
        sample_rate=RATE, window_s=1, n_fft=256, hop_length=256, n_mels=16, fmax_hz=8000, remove_dc=True
    )
)
OTOLITH = [sys.executable, "-m", "otolith"]


def tone_graph(frontend=FRONTEND):
    """A network that scores how far each tone's band stands above the others."""
    weights = np.zeros((*frontend.shape[:2], len(TONES_HZ)), np.float32)
    for index, hz in enumerate(TONES_HZ.values()):
        weights[1, np.abs(frontend.mel.centres_hz - hz).argmin(), index] = 2
    nodes = [
        helper.make_node("ReduceMean", ["features"], ["mean"], axes=[3], keepdims=0),
        helper.make_node("Flatten", ["mean"], ["flat"]),
        helper.make_node("Gemm", ["flat", "weights", "bias"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tones",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", *frontend.shape])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", len(TONES_HZ)])],
        [
            numpy_helper.from_array(weights.reshape(-1, len(TONES_HZ)), "weights"),
            numpy_helper.from_array(np.full(len(TONES_HZ), -3, np.float32), "bias"),
        ],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9
    ).SerializeToString()


def tone_bundle(path, *, frontend=FRONTEND, graph=None, **fields):
    card = {
        "classes": list(TONES_HZ),
        "thresholds": [0.5, 0.5],
        "min_bandwidth_hz": [1000, 6000],
        "frontend": frontend,
        "graphs": {"cpu": "model.onnx", "cuda": "model.onnx"},
        "parameters": 66,
    }
    return write_bundle(path, {"model.onnx": graph or tone_graph(frontend)}, **card | fields)


def scene(script, rate=RATE, seconds=None, seed=0):
    """Noise, with one second for each letter: `l` adds the low tone, `h` the high one, `b` both, `.` none."""
    t = np.arange(len(script) * rate) / rate
    letters = np.repeat(list(script), rate)
    samples = 0.003 * np.random.default_rng(seed).standard_normal(len(t))
    for name, hz in TONES_HZ.items():
        samples += 0.2 * np.sin(2 * np.pi * hz * t) * np.isin(letters, [name[0], "b"])
    return samples[: None if seconds is None else round(seconds * rate)].astype(np.float32)


def encode(samples, rate=RATE, subtype="PCM_16", format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format, **options)
    return file.getvalue()


def with_data_size(wav, size):
    at = wav.index(b"data") + 4
    return wav[:at] + struct.pack("<I", size) + wav[at + 4 :]


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def client(self, **options):
        return httpx.Client(base_url=self.url, timeout=30, trust_env=False, **options)


@contextmanager
def serving(folder, *arguments, command=OTOLITH, **settings):
    log = Path(folder) / "server.log"
    env = os.environ | {f"OTOLITH_{name.upper()}": str(value) for name, value in settings.items()}
    with log.open("w") as file:
        process = subprocess.Popen(
            [*command, "serve", "--port=0", *arguments], stderr=file, env=env, cwd=folder
        )
    try:
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)\D", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield Server(process, int(found[1]), log)
    finally:
        process.kill()
        process.wait()


def post(client, content=None, headers=None, files=None, **query):
    return client.post(
        "/v1/classify", params={"model": "tones"} | query, content=content, headers=headers, files=files
    )


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wait_for_open_requests(client, count):
    for _ in range(1000):
        if metric(client, "otolith_open_requests") == count:
            return
        time.sleep(0.02)
    pytest.fail(f"the server never had {count} open requests")


class OpenUpload:
    """A chunked request whose reply can be read while it is still being sent."""

    def __init__(self, server, query="model=tones", accept="application/x-ndjson", receive_buffer=None):
        self.socket = socket.socket()
        self.socket.settimeout(30)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.connect(("127.0.0.1", server.port))
        head = f"POST /v1/classify?{query} HTTP/1.1\r\nHost: localhost\r\nAccept: {accept}\r\n"
        self.socket.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())
        self._response = http.client.HTTPResponse(self.socket)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._response.close()
        self.socket.close()

    def send(self, data):
        """Empty data ends the upload."""
        self.socket.sendall(b"%x\r\n%b\r\n" % (len(data), data))

    @property
    def response(self):
        self._response.begin()
        return self._response

    def line(self):
        return json.loads(self.response.readline())

    def rest(self):
        return [json.loads(line) for line in self.response.read().splitlines()]
