"""The networks that rows run: untrained bundles, and plain exports for the peers."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from suite.inputs import Bench

if TYPE_CHECKING:
    from torch.nn import Module

    from otolith.frontends import FrontEnd

SHIPPED = "soundscape"
CLASSES = list("abcde")
WEIGHTS_FILE = "weights.safetensors"


@cache
def untrained_bundle(bench: Bench, system: str) -> Path:
    """At the paper's size, in int8. It is exported on every run, as the exporter is part of what is timed."""
    import safetensors.torch

    from otolith.frontends import PaperPcen
    from otolith.inference.bundle import write_bundle
    from otolith.inference.card import Network
    from otolith_training.crnn.export import export_network

    frontend, network, thresholds = PaperPcen(), _untrained(bench, system), [0.5] * len(CLASSES)
    features = scene_features(frontend, bench.scenes()[:2])
    exported = export_network(
        network, calibration=features[:1], check=features[1:], thresholds=thresholds, precision="int8"
    )
    return write_bundle(
        bench.scratch / f"untrained-{system}",
        {**exported.files, WEIGHTS_FILE: safetensors.torch.save(network.state_dict())},
        classes=CLASSES,
        thresholds=thresholds,
        min_bandwidth_hz=[0.0] * len(CLASSES),
        frontend=frontend,
        graphs=exported.graphs,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        network=Network(system=system, width=1.0, weights=WEIGHTS_FILE),
        export=exported.check,
    ).path


def scene_features(frontend: "FrontEnd", scenes: list[Path]) -> np.ndarray:
    recordings = (soundfile.read(path, dtype="float32") for path in scenes)
    return np.stack([frontend.features(samples, bandwidth_hz=rate / 2) for samples, rate in recordings])


def stock_export(bench: Bench) -> Path:
    """The paper's CMLC and front end. Its weights are untrained, which does not affect time."""
    from otolith.frontends import PaperPcen

    return bench.kept("plain-stock", lambda folder: _export(folder, _untrained(bench, "cmlc"), PaperPcen()))


def plain_export(bench: Bench, model: str | Path) -> Path:
    """A bundle's own weights, as PyTorch exports them."""
    from otolith.inference.bundle import load_bundle

    bundle = load_bundle(model)
    card, described = bundle.card, bundle.card.network
    if described is None:
        raise ValueError(f"{bundle.name} holds no PyTorch weights to give to the peers.")

    def export(folder: Path) -> None:
        import safetensors.torch

        from otolith_training.crnn.systems import build_system

        network = build_system(
            described.system, n_classes=len(card.classes), shape=card.frontend.shape, width=described.width
        )
        network.load_state_dict(safetensors.torch.load_file(bundle.path / described.weights))
        _export(folder, network, card.frontend)

    return bench.kept(f"plain-{bundle.name}-{card.version}", export)


def _untrained(bench: Bench, system: str) -> "Module":
    import torch

    from otolith.frontends import PaperPcen
    from otolith_training.crnn.systems import build_system

    torch.manual_seed(bench.seed)
    return build_system(system, n_classes=len(CLASSES), shape=PaperPcen().shape)


def _export(folder: Path, network: "Module", frontend: "FrontEnd") -> None:
    from otolith_training.crnn.export import plain_onnx
    from stock import FRONT_END_FILE, GRAPH_FILE

    (folder / GRAPH_FILE).write_bytes(plain_onnx(network, frontend.shape))
    (folder / FRONT_END_FILE).write_text(frontend.model_dump_json())
