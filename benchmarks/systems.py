"""Milliseconds per 3 s segment from a recording's WAV bytes to its labels, on one core.

    python benchmarks/systems.py [BUNDLE ...] [--segments 1]

Each bundle runs through `otolith.Classifier`, and its weights through three peers: the stock pipeline
(the plain export in onnxruntime), PyTorch eager, and the plain export in OpenVINO. Any of the paper's
four systems that no bundle has is built untrained, at the paper's size, in int8.
"""

import argparse
import io
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import process_time

import librosa
import numpy as np
import safetensors.torch
import soundfile
import torch
from threadpoolctl import threadpool_limits

from otolith import Classifier
from otolith.errors import OtolithError
from otolith.frontends import FrontEnd
from otolith.frontends.mel import filter_bank
from otolith.inference.bundle import Bundle, load_bundle, write_bundle
from otolith.inference.card import GRAPH_INPUT, Network
from otolith_training.crnn.export import export_network, plain_onnx
from otolith_training.crnn.export.graph import open_session
from otolith_training.crnn.fused import standard_layers
from otolith_training.crnn.systems import DESIGNS, build_system
from otolith_training.data.simulation.scenes import simulate_scene
from stock import PAPER, stock_features

Scorer = Callable[[np.ndarray], np.ndarray]  # features to scores, both with a batch axis
Pipeline = Callable[[bytes], object]  # WAV bytes to labels

UNTRAINED = "untrained-"
TURN = 3  # timed calls


def scene(number: int) -> np.ndarray:
    return simulate_scene(0, number)[0]


def untrained_bundle(system: str, folder: Path) -> Bundle:
    torch.manual_seed(0)
    classes, thresholds = list("abcde"), [0.5] * 5
    network = build_system(system, n_classes=len(classes), shape=PAPER.shape)
    features = np.stack([PAPER.features(scene(n), bandwidth_hz=PAPER.sample_rate / 2) for n in (1, 2)])
    exported = export_network(
        network, calibration=features[:1], check=features[1:], thresholds=thresholds, precision="int8"
    )
    described = Network(system=system, width=1.0, weights="weights.safetensors")
    return write_bundle(
        folder / f"{UNTRAINED}{system}",
        {**exported.files, described.weights: safetensors.torch.save(network.state_dict())},
        classes=classes,
        thresholds=thresholds,
        min_bandwidth_hz=[0.0] * len(classes),
        frontend=PAPER,
        graphs=exported.graphs,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        network=described,
        export=exported.check,
    )


def load_network(bundle: Bundle) -> torch.nn.Module:
    card = bundle.card
    if card.network is None:
        raise OtolithError(f"{bundle.name} holds no PyTorch weights to give to the peers.")
    network = build_system(
        card.network.system, n_classes=len(card.classes), shape=card.frontend.shape, width=card.network.width
    )
    network.load_state_dict(safetensors.torch.load_file(bundle.path / card.network.weights))
    return network.eval()


def in_onnxruntime(graph: bytes) -> Scorer:
    session = open_session(graph)
    return lambda features: session.run(None, {GRAPH_INPUT: features})[0]


def in_pytorch(network: torch.nn.Module) -> Scorer:
    @torch.inference_mode()
    def score(features: np.ndarray) -> np.ndarray:
        with standard_layers():
            return network(torch.from_numpy(features)).sigmoid().numpy()

    return score


def in_openvino(graph: bytes, shape: tuple[int, int, int]) -> Scorer:
    """At OpenVINO's default precision, which is bfloat16 where the CPU has it, and with a fixed batch."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # importing it sends telemetry
    import openvino

    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape([1, *shape])
    request = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
    return lambda features: request.infer([features])[0]


def librosa_front_end(frontend: FrontEnd) -> Callable[[np.ndarray], np.ndarray]:
    """librosa has all of the paper's front end. Of any other it has the STFT, and Otolith does the rest."""
    if frontend == PAPER:
        return stock_features
    mel, bank = frontend.mel, filter_bank(frontend.mel)

    def features(samples: np.ndarray) -> np.ndarray:
        samples = samples - samples.mean() if mel.remove_dc else samples
        spectrum = librosa.stft(samples, n_fft=mel.n_fft, hop_length=mel.hop_length, center=False)
        return frontend.compress(bank @ np.abs(spectrum) ** 2, bandwidth_hz=mel.sample_rate / 2)

    return features


def pipelines(bundle: Bundle) -> dict[str, Pipeline]:
    frontend, network = bundle.card.frontend, load_network(bundle)
    graph = plain_onnx(network, frontend.shape)
    features_of = librosa_front_end(frontend)

    def peer(score: Scorer) -> Pipeline:
        def label(wav: bytes) -> np.ndarray:
            samples, _ = soundfile.read(io.BytesIO(wav), dtype="float32")
            windows = samples.reshape(-1, frontend.window_samples)
            return np.array([score(features_of(each)[None])[0] for each in windows]) >= bundle.card.thresholds

        return label

    return {
        "Otolith": Classifier(bundle, device="cpu", threads=1).classify,
        "Stock": peer(in_onnxruntime(graph)),
        "PyTorch eager": peer(in_pytorch(network)),
        "OpenVINO": peer(in_openvino(graph, frontend.shape)),
    }


def median_ms(contenders: dict[str, Pipeline], wav: bytes, rounds: int) -> dict[str, float]:
    """CPU time of the whole process. The contenders take turns, so that a busy spell slows them all.

    A turn starts with an untimed call, which refills the caches that the other contenders emptied.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, label in contenders.items():
            label(wav)
            seconds[name] += timeit.repeat(partial(label, wav), timer=process_time, repeat=TURN, number=1)
    return {name: 1000 * float(np.median(times)) for name, times in seconds.items()}


def table_row(bundle: Bundle, wav: bytes, rounds: int, segments: int) -> dict[str, str]:
    card, ms = bundle.card, median_ms(pipelines(bundle), wav, rounds)
    return {
        "Bundle": bundle.name,
        "Parameters": f"{card.parameters:,}",
        "Precision": card.export.precision if card.export else "",
        "Front end": card.frontend.kind,
        **{name: f"{time / segments:.1f}" for name, time in ms.items()},
        **{f"{name} / Otolith": f"{ms[name] / ms['Otolith']:.2f}" for name in ("Stock", "OpenVINO")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", nargs="*", metavar="BUNDLE")
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each contender has (7)")
    parser.add_argument("--only-given", action="store_true", help="build no untrained systems")
    parser.add_argument("--segments", type=int, default=1, help="the recording's length (1)")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    wav = io.BytesIO()
    samples = np.concatenate([scene(number) for number in range(arguments.segments)])
    soundfile.write(wav, samples, PAPER.sample_rate, "PCM_16", format="WAV")
    bundles = [load_bundle(name) for name in arguments.bundles]
    given = {bundle.card.network.system for bundle in bundles if bundle.card.network}
    missing = [] if arguments.only_given else [system for system in DESIGNS if system not in given]
    packages = ("onnxruntime", "torch", "openvino", "librosa")
    print(
        f"Median CPU ms of {TURN * arguments.rounds} calls; "
        + ", ".join(f"{name} {version(name)}" for name in packages)
    )
    if missing:
        print(f"Bundles named {UNTRAINED}* have random weights: they show time, and nothing about accuracy.")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        bundles += [untrained_bundle(system, Path(folder)) for system in missing]
        for number, bundle in enumerate(bundles):
            row = table_row(bundle, wav.getvalue(), arguments.rounds, arguments.segments)
            lines = [row, ["---"] * len(row), row.values()] if number == 0 else [row.values()]
            print("\n".join(f"| {' | '.join(cells)} |" for cells in lines), flush=True)


if __name__ == "__main__":
    try:
        main()
    except OtolithError as error:
        sys.exit(str(error))
