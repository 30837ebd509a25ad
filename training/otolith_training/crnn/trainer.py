"""From a table and settings to a trained network, on any subset of the table's rows."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from otolith.errors import OtolithError
from otolith.frontends.pcen import MelFrontEnd
from otolith.inference.bundle import Bundle, load_bundle
from otolith_training.caching import cache_folder, digest
from otolith_training.crnn.examples import MixedExamples, PlainExamples
from otolith_training.crnn.loop import Examples, History, Run, choose_device, fit, masked_loss, predict
from otolith_training.crnn.recipes import recipe_for
from otolith_training.crnn.settings import TrainSettings
from otolith_training.crnn.systems import build_system
from otolith_training.crnn.transfer import transfer_weights
from otolith_training.data.cache import SegmentCache, SoundBank
from otolith_training.data.columns import respell, respell_classes
from otolith_training.data.segments import SegmentTable
from otolith_training.data.simulation.sources import CLASSES, MIN_BANDWIDTH_HZ
from otolith_training.data.table import check_rows_fit

REAL_SHARE = 0.75
MOST_SCENES = 8000  # the simulated sounds of this many scenes take 1.1 GB on disk
EXAMPLES_PER_SCENE = 16
CURVE_ROWS = 256


class Trainer:
    """Holds what the folds of one job share: the base model, cached features and pretraining."""

    def __init__(self, table: SegmentTable, settings: TrainSettings, work_dir: Path) -> None:
        self.base = load_bundle(settings.base) if settings.base else None
        frontend = None
        if self.base:
            settings, frontend = _adopt_network(settings, self.base)
        self.work_dir = work_dir
        self.device = choose_device(settings.device)
        self.recipe = recipe_for(settings)
        may_simulate = settings.simulation and self.recipe.augmented
        # The classes that the simulator or the base model can teach, each with its least bandwidth.
        self.known_classes = dict(MIN_BANDWIDTH_HZ) if may_simulate else {}
        if self.base:
            self.known_classes |= zip(self.base.card.classes, self.base.card.min_bandwidth_hz, strict=True)
        self.table = table = respell_classes(table, list(self.known_classes))
        self.settings = replace(
            settings,
            thresholds=_by_class(settings.thresholds, table.classes),
            min_bandwidth_hz=_by_class(settings.min_bandwidth_hz, table.classes),
        )
        self.frontend = frontend or self.recipe.frontend
        self.simulates = may_simulate and any(c in CLASSES for c in table.classes)
        if settings.pretrain_steps and not self.simulates:
            raise OtolithError(
                "Pretraining is on simulated sounds. It needs the default recipe, simulation, and at least "
                f"one of the classes {', '.join(CLASSES)}."
            )
        check_rows_fit(table, self.frontend.mel.window_s)
        self.cache_dir = cache_folder(settings.cache_dir)
        self.segments = SegmentCache(table, self.frontend.mel, self.cache_dir)

    def train(self, rows: np.ndarray, held_out: np.ndarray, *, title: str) -> tuple[nn.Module, History]:
        network = self.starting_network()
        steps = self.recipe.count_steps(self.settings, len(rows))
        data = (self.segments.paths, rows.tolist(), digest(self.table.labels.tobytes()))
        trained = bool(self.base or self.settings.pretrain_steps)
        run = self._run(title, steps, fine_tuning=trained, depends_on=data)
        watched = np.random.default_rng(0).permutation(held_out)[:CURVE_ROWS]

        def validate() -> dict[str, float]:
            if not len(watched):
                return {}
            targets = torch.from_numpy(self.table.labels[watched])
            return {"validation_loss": masked_loss(self._logits(network, watched), targets).item()}

        return network, fit(network, self.examples(rows, steps=steps), run, validate)

    def score(self, network: nn.Module, rows: np.ndarray) -> np.ndarray:
        """As served: NaN where a row's bandwidth cannot carry a class."""
        scores = self._logits(network, rows).sigmoid().numpy()
        scores[self.segments.bandwidths_hz[rows, None] < self.min_bandwidth_hz] = np.nan
        return scores

    @cached_property
    def min_bandwidth_hz(self) -> list[float]:
        return [self._min_bandwidth_hz(name) for name in self.table.classes]

    def _min_bandwidth_hz(self, name: str) -> float:
        """The user's figure; or the least of the base model's, the simulator's and the positive rows'."""
        if name in self.settings.min_bandwidth_hz:
            return self.settings.min_bandwidth_hz[name]
        positives = np.flatnonzero(self.table.labels[:, self.table.classes.index(name)] > 0.5)
        if not len(positives) and name not in self.known_classes:
            raise OtolithError(f"No row has the class {name!r}, so it cannot be learnt. Remove its column.")
        limits = MIN_BANDWIDTH_HZ | self.known_classes
        return min(
            [limits.get(name, self.frontend.mel.fmax_hz), *self.segments.bandwidths_hz[positives].tolist()]
        )

    def features(self, row: int) -> np.ndarray:
        return self.segments.features(row, self.frontend)

    def examples(self, rows: np.ndarray, *, steps: int, real_share: float = REAL_SHARE) -> Examples:
        table, segments = self.table.subset(rows), self.segments.subset(rows)
        if not self.recipe.augmented:
            return PlainExamples(self.frontend, table, segments, self.settings.seed)
        examples = (steps + self.settings.pretrain_steps) * self.recipe.batch_size
        scenes = min(MOST_SCENES, examples // EXAMPLES_PER_SCENE)
        bank = SoundBank(self.frontend.mel, self.cache_dir, scenes=scenes) if self.simulates else None
        # Pretraining and what follows it must not draw the same scenes.
        return MixedExamples(
            self.frontend, table, segments, bank, real_share, 2 * self.settings.seed + (real_share > 0)
        )

    def remove_checkpoints(self) -> None:
        for path in [*self.work_dir.glob("*.ckpt"), *self.work_dir.glob(".*.tmp")]:
            path.unlink()
        with suppress(OSError):  # anything else in the folder is not ours to delete
            self.work_dir.rmdir()

    def starting_network(self) -> nn.Module:
        settings, classes = self.settings, self.table.classes
        torch.manual_seed(settings.seed)
        network = build_system(
            settings.system, n_classes=len(classes), shape=self.frontend.shape, width=settings.width
        )
        if self.base and self.base.card.network:
            weights = safetensors.torch.load_file(self.base.path / self.base.card.network.weights)
            transfer_weights(weights, self.base.card.classes, network, classes)
        if settings.pretrain_steps:
            run = self._run(
                "Pretraining", settings.pretrain_steps, fine_tuning=bool(self.base), depends_on=None
            )
            fit(network, self.examples(np.arange(0), steps=0, real_share=0), run)
        return network

    def _run(self, title: str, steps: int, *, fine_tuning: bool, depends_on: object) -> Run:
        """A checkpoint is named after all that shapes it, so that no other run can pick it up."""
        s = self.settings
        model = (s.system, s.width, s.recipe, self.frontend, self.base and self.base.card.sha256)
        name = digest(model, self.table.classes, s.seed, s.pretrain_steps, self.simulates, steps, depends_on)
        return Run(
            title, self.recipe, steps, fine_tuning, s.seed, self.device, self.work_dir / f"{name}.ckpt"
        )

    def _logits(self, network: nn.Module, rows: np.ndarray) -> torch.Tensor:
        return predict(network, map(self.features, rows))


def _by_class(values: dict[str, float], classes: list[str]) -> dict[str, float]:
    return dict(zip(respell(values, classes), values.values(), strict=True))


def _adopt_network(settings: TrainSettings, base: Bundle) -> tuple[TrainSettings, MelFrontEnd]:
    network, frontend = base.card.network, base.card.frontend
    if network is None or not isinstance(frontend, MelFrontEnd):
        raise OtolithError(f"The model {base.name} holds no PyTorch weights, so it cannot be fine-tuned.")
    return replace(settings, system=network.system, width=network.width), frontend  # type: ignore[arg-type]
