"""What all requests share: the models, the threads that run them, the limits and the metrics."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from otolith.api.access import Access
from otolith.api.admission import Admission
from otolith.api.metrics import Metrics
from otolith.api.scheduler import Scheduler, Step
from otolith.api.settings import Settings
from otolith.audio.segments import Window
from otolith.errors import OtolithError
from otolith.inference.analysis import Analysis, score_together
from otolith.inference.bundle import SHIPPED_MODELS, find_bundles
from otolith.inference.card import CARD_FILE
from otolith.inference.classifier import Classifier
from otolith.inference.results import Segment

GPU_THREADS = 2  # one fills a batch while the other's runs; more would only make the batches smaller
LAST_CALL = 0.95  # of the time that requests have to finish

Result = TypeVar("Result")


class Engine:
    """Every model is loaded, checked and warm by the time that this exists."""

    def __init__(self, settings: Settings) -> None:
        _allow_many_connections()
        self.settings, self.access = settings, Access(settings)
        self.metrics = Metrics(settings.max_deployment_names)
        self.cpu = Scheduler(settings.threads, self.metrics.queue_wait.observe)
        self._gpu = Scheduler(GPU_THREADS, self.metrics.queue_wait.observe)
        self.admission = Admission(settings, [self.cpu, self._gpu], self.metrics)
        self._ends: dict[Callable[[], object], bool] = {}
        self._stopped_kinds: set[bool] = set()
        # The service runs each step on its own pool, so the classifiers need no threads of theirs.
        self.classifiers = {
            name: Classifier(path, settings.device, threads=1)
            for name, path in _bundles_to_serve(settings.models).items()
        }
        self._scorers = {name: partial(self._score, name) for name in self.classifiers}
        for classifier in self.classifiers.values():
            frontend = classifier.card.frontend
            classifier.score_windows([(np.zeros(frontend.window_samples), frontend.sample_rate / 2)])

    def classifier(self, name: str) -> Classifier:
        """Only by name: a request can never make the server open a path."""
        if name not in self.classifiers:
            served = ", ".join(self.classifiers)
            raise OtolithError(f"there is no model {name!r}: this server has {served}", "unknown_model")
        return self.classifiers[name]

    def run(
        self, function: Callable[..., Result], *arguments: Any, long: bool = False
    ) -> asyncio.Future[Result]:
        """Queue one short step. Requests take turns step by step, and none holds a thread while it waits."""
        return self.cpu.submit(Step(lambda _: [function(*arguments)], None), long=long)

    def score(self, analysis: Analysis, batch: list[Window], *, long: bool) -> asyncio.Future[list[Segment]]:
        """Queue windows, to be scored in one batch with any that other requests have waiting."""
        step = Step(self._scorers[analysis.model.name], (analysis, batch), len(batch), analysis.batch_size)
        if analysis.model.device == "cuda":
            return self._gpu.submit(step, long=long)
        step.is_next = not long  # it has waited once already, and its decoded audio would pile up
        return self.cpu.submit(step, long=long)

    @contextmanager
    def ending_on_stop(self, end: Callable[[], object], *, stream: bool) -> Iterator[None]:
        self._ends[end] = stream
        if stream in self._stopped_kinds:
            end()
        try:
            yield
        finally:
            del self._ends[end]

    def stop(self) -> None:
        """End the streams now, and other requests just before the server would drop them without a word."""
        self._end(streams=True)
        grace_s = LAST_CALL * self.settings.shutdown_timeout_s
        asyncio.get_running_loop().call_later(grace_s, partial(self._end, streams=False))

    def _end(self, *, streams: bool) -> None:
        self._stopped_kinds.add(streams)
        for end in [end for end, stream in self._ends.items() if stream == streams]:
            end()

    def _score(self, name: str, parts: list[tuple[Analysis, list[Window]]]) -> list[list[Segment]]:
        self.metrics.batch_segments.labels(name).observe(sum(len(batch) for _, batch in parts))
        return score_together(parts)


def _allow_many_connections() -> None:
    """Each mooring keeps one open, and many systems start a process with room for only 1,024."""
    with suppress(ImportError, ValueError):  # Windows has no such limit, and macOS refuses an infinite one
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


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
