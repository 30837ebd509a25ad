"""Scores a file in this process, decoding it once for all the models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, TYPE_CHECKING

from otolith.audio.blocks import Block
from otolith.audio.decoder import Decoder
from otolith.audio.segments import Window
from otolith.errors import OtolithError
from otolith.inference import Device
from otolith.inference.bundle import SHIPPED_MODELS, load_bundle
from otolith.inference.options import Options
from otolith.inference.results import Segment
from otolith.inference.workers import Workers, single_threaded_blas
from otolith.ingest.labelling import ModelChoice, Scores, Task
from otolith.ingest.runner import Stop

if TYPE_CHECKING:
    from otolith.inference.analysis import Analysis
    from otolith.inference.classifier import Classifier


def local_model(name_or_path: str) -> ModelChoice:
    """A shipped model keeps its name, by which a worker with another installation finds it."""
    bundle = load_bundle(name_or_path)
    is_shipped = bundle.path.parent == SHIPPED_MODELS
    return ModelChoice(bundle.name, bundle.card, bundle.name if is_shipped else str(bundle.path))


@dataclass(frozen=True)
class LocalScorer:
    device: Device = "auto"
    threads: int = 1

    def __call__(
        self, task: Task, file: IO[bytes], models: Sequence[ModelChoice], options: Options
    ) -> list[Scores]:
        analyses = [
            _classifier(model.location, model.scoring_digest(Options()), self.device).analysis(options)
            for model in models
        ]
        results = [Scores() for _ in models]

        def score(batch: tuple[int, list[Window]]) -> tuple[int, list[Segment]]:
            return batch[0], analyses[batch[0]].score(batch[1])

        with Decoder(task.name) as decoder, Workers(self.threads) as workers, single_threaded_blas:
            for index, segments in workers.in_order(score, _batches(decoder.read(file), analyses)):
                results[index].extend(segments)
        for scores, analysis in zip(results, analyses, strict=True):
            scores.audio, scores.damage = analysis.header(ended=True).audio, decoder.warnings
        return results


def _batches(blocks: Iterator[Block], analyses: list["Analysis"]) -> Iterator[tuple[int, list[Window]]]:
    """Every analysis gets each block at once. If one pulled ahead, audio would pile up for the others."""
    pending: list[list[Window]] = [[] for _ in analyses]

    def gather(index: int, windows: Iterator[Window]) -> Iterator[tuple[int, list[Window]]]:
        for window in windows:
            pending[index].append(window)
            if len(pending[index]) == analyses[index].batch_size:
                yield index, pending[index]
                pending[index] = []

    for block in blocks:
        for index, analysis in enumerate(analyses):
            yield from gather(index, analysis.segmenter.feed([block]))
    for index, analysis in enumerate(analyses):
        yield from gather(index, analysis.segmenter.finish())
        if pending[index]:
            yield index, pending[index]


@lru_cache(maxsize=16)
def _classifier(location: str, expected_digest: str, device: Device) -> "Classifier":
    from otolith.inference.classifier import Classifier  # a run with nothing to do needs no onnxruntime

    try:
        classifier = Classifier(location, device, threads=1)
    except OtolithError as error:
        raise Stop(f"a worker cannot load the model: {error}", error.cause) from None
    if ModelChoice(classifier.name, classifier.card).scoring_digest(Options()) != expected_digest:
        raise Stop(f"a worker's copy of {location} differs from the one that this run began with")
    return classifier
