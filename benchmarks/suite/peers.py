"""The librosa pipelines that stand beside every way of labelling audio."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from suite.inputs import WINDOW_S, Audio, Bench
from suite.measure import Job, Measure, warm_calls
from suite.models import SHIPPED, plain_export, stock_export
from suite.table import Peer, Target, times_faster

RUNTIMES = ("onnxruntime", "OpenVINO")
NOTE = (
    "The stock pipeline is librosa and the plain export of the paper's CMLC in onnxruntime, so beside the "
    "shipped model it compares two models as well as two pipelines. The other librosa peers run the plain "
    "export of the row's own weights, OpenVINO at its default precision."
)


@dataclass(frozen=True)
class Pipeline:
    model: str | Path | None
    """None for the stock pipeline."""
    runtime: str = "onnxruntime"

    def folder(self, bench: Bench) -> Path:
        return stock_export(bench) if self.model is None else plain_export(bench, self.model)


def librosa_peers(
    measure: Callable[[Pipeline], Measure], *, stock_target: Target | None = None, goal: bool = True
) -> list[Peer]:
    """The peers of the shipped model. The `goal` is twice the fastest of them on the same weights."""
    target = times_faster(2) if goal else None
    return [
        Peer("Stock pipeline", partial(measure, Pipeline(None)), stock_target),
        *(
            Peer(
                f"librosa + {runtime}",
                partial(measure, Pipeline(SHIPPED, runtime)),
                target,
                same_weights=True,
            )
            for runtime in RUNTIMES
        ),
    ]


@cache
def from_file(bench: Bench, audio: Audio, hop_s: float, pipeline: Pipeline) -> Measure:
    """Reading, resampling and scoring, with no HTTP to pay for."""
    most = bench.sizes.peer_segments if pipeline.model == SHIPPED else bench.sizes.slow_peer_segments
    windows = min(most, audio.windows(hop_s))
    # A little past the last window, so that the resampler meets no edge inside it.
    duration_s = WINDOW_S + (windows - 1) * hop_s + min(hop_s / 2, 0.05)
    arguments = pipeline.folder(bench), pipeline.runtime, bench.recording(audio), hop_s, duration_s
    return warm_calls(bench.repeats, _scoring, *arguments).scaled(audio.windows(hop_s) / windows)


def _scoring(folder: Path, runtime: str, recording: Path, hop_s: float, duration_s: float) -> Job:
    from stock import StockPipeline

    return partial(StockPipeline(folder, runtime).scores, recording, hop_s, duration_s)
