"""What all requests share: the models, the threads that run them, and the metrics."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from otolith.api.metrics import Metrics
from otolith.api.settings import Settings
from otolith.errors import OtolithError
from otolith.inference.bundle import SHIPPED_MODELS, find_bundles
from otolith.inference.card import CARD_FILE
from otolith.inference.classifier import Classifier
from otolith.inference.workers import Workers

Result = TypeVar("Result")


class Engine:
    """Every model is loaded, checked and warm by the time that this exists."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics(settings.max_deployment_names)
        self.workers = Workers(settings.threads)
        self.stopping = False
        self.on_stop: set[Callable[[], None]] = set()
        # The service runs each step on its own pool, so the classifiers need no threads of theirs.
        self.classifiers = {
            name: Classifier(path, settings.device, threads=1)
            for name, path in _bundles_to_serve(settings.models).items()
        }
        for classifier in self.classifiers.values():
            frontend = classifier.card.frontend
            classifier.score_windows([(np.zeros(frontend.window_samples), frontend.sample_rate / 2)])

    def classifier(self, name: str) -> Classifier:
        """Only by name: a request can never make the server open a path."""
        if name not in self.classifiers:
            served = ", ".join(self.classifiers)
            raise OtolithError(f"there is no model {name!r}: this server has {served}", "unknown_model")
        return self.classifiers[name]

    def run(self, function: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        """Queue one short step. Requests take turns step by step, and none holds a thread while it waits."""
        queued = perf_counter()

        def step() -> Result:
            self.metrics.queue_wait.observe(perf_counter() - queued)
            return function(*arguments)

        return asyncio.get_running_loop().run_in_executor(self.workers, step)

    def stop(self) -> None:
        """End the open streams, which would otherwise keep the server from exiting."""
        self.stopping = True
        for callback in list(self.on_stop):
            callback()


def _bundles_to_serve(folder: Path | None) -> dict[str, Path]:
    bundles = find_bundles(SHIPPED_MODELS)
    if folder is None:
        return bundles
    found = {folder.resolve().name: folder} if (folder / CARD_FILE).is_file() else find_bundles(folder)
    if not found:
        raise OtolithError(f"{folder} holds no bundle: no folder in it has a {CARD_FILE}", "unknown_model")
    for name, path in found.items():
        if not bundles.setdefault(name, path).samefile(path):
            raise OtolithError(f"{path} has the name of a shipped model: rename the folder", "bad_bundle")
    return bundles
