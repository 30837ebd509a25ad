"""The stock pipeline, the baseline of every benchmark: librosa, then the paper's CMLC exported plainly."""

from pathlib import Path
from time import perf_counter

import librosa
import numpy as np
import onnxruntime

from otolith.frontends import PaperPcen
from otolith.inference.card import GRAPH_INPUT
from otolith.inference.workers import single_threaded_blas
from otolith_training.crnn.export import plain_onnx
from otolith_training.crnn.systems import build_system

PAPER = PaperPcen()


def stock_features(samples: np.ndarray) -> np.ndarray:
    """The paper's MS-PCEN of one 3 s segment at 96 kHz, as (1, bands, frames)."""
    mel = PAPER.mel
    power = librosa.feature.melspectrogram(
        y=samples * PAPER.amplitude_scale,
        sr=mel.sample_rate,
        n_fft=mel.n_fft,
        hop_length=mel.hop_length,
        n_mels=mel.n_mels,
        center=False,
    )
    pcen = librosa.pcen(
        power, b=1 - PAPER.smoothing, gain=PAPER.alpha, bias=PAPER.delta, power=PAPER.r, eps=PAPER.eps
    )
    return pcen[None].astype(np.float32)


class StockPipeline:
    """One segment at a time on one thread. The weights, untrained unless given, do not affect time."""

    def __init__(self, graph: bytes | None = None) -> None:
        graph = graph or plain_onnx(build_system("cmlc", n_classes=5, shape=PAPER.shape).eval(), PAPER.shape)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.score(np.zeros(PAPER.window_samples, np.float32))

    def score(self, samples: np.ndarray) -> np.ndarray:
        return self.session.run(None, {GRAPH_INPUT: stock_features(samples)[None]})[0][0]

    def ms_per_segment(self, path: Path, segments: int = 20) -> float:
        """The time to read, resample and score the first segments of a recording."""
        librosa.load(path, sr=PAPER.sample_rate, duration=0.1)  # its first call imports much of librosa
        with single_threaded_blas:
            started = perf_counter()
            samples, _ = librosa.load(path, sr=PAPER.sample_rate, duration=segments * PAPER.mel.window_s)
            starts = range(0, len(samples) - PAPER.window_samples + 1, PAPER.window_samples)
            for start in starts:
                self.score(samples[start : start + PAPER.window_samples])
            return 1000 * (perf_counter() - started) / len(starts)
