"""From the command line's `train` to an HTTP reply, for every system."""

import httpx
import numpy as np
import pytest

from otolith.inference.bundle import load_bundle
from otolith_training.commands.train import train
from otolith_training.crnn.settings import TrainSettings
from otolith_training.crnn.systems import SYSTEMS
from otolith_training.crnn.trainer import Trainer
from runtime.kit import serving

RECIPES = {"compact": "default", "cmlc": "paper", "br": "default", "hps": "paper", "nddr": "default"}


@pytest.fixture(scope="module")
def models(beeps, cache_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("systems")
    table = beeps.files[0].with_name("segments.csv")
    for system, recipe in RECIPES.items():
        train(
            table,
            folder / system,
            system=system,
            recipe=recipe,
            width=0.06,
            steps=12,
            precision="float32",
            cache_dir=cache_dir,
        )
    return folder


@pytest.fixture(scope="module")
def server(models):
    with serving(models, f"--models={models}") as running:
        yield running


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_system_is_served_with_the_scores_that_it_has_in_pytorch(system, models, server, beeps, cache_dir):
    reply = httpx.post(
        f"{server.url}/v1/classify?model={system}", content=beeps.files[0].read_bytes(), trust_env=False
    ).json()
    served = np.array([segment["scores"] for segment in reply["segments"]])

    settings = TrainSettings(base=str(models / system), cache_dir=cache_dir)
    trainer = Trainer(beeps, settings, models / "unused")
    expected = trainer.score(trainer.starting_network(), np.arange(8))
    assert load_bundle(models / system).card.network.system == system
    assert reply["classes"] == ["low", "high"]
    assert np.ptp(expected, axis=0).max() > 0.001
    np.testing.assert_allclose(served, expected, atol=2e-4)
