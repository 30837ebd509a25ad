"""From a segment table to a bundle: train, validate, export and describe."""

from pathlib import Path

import numpy as np
import safetensors.torch

from otolith.errors import OtolithError
from otolith.inference.bundle import Bundle, check_destination, write_bundle
from otolith.inference.card import Network, TrainingData
from otolith.progress import warn
from otolith_training.crnn.curves import plot_curves
from otolith_training.crnn.export import export_network
from otolith_training.crnn.settings import TrainSettings
from otolith_training.crnn.trainer import Trainer
from otolith_training.crnn.validation import train_and_validate
from otolith_training.data.segments import SegmentTable

WEIGHTS_FILE = "weights.safetensors"
CURVES_FILE = "learning-curves.png"
CALIBRATION_ROWS = 128
CHECK_ROWS = 400


def train_bundle(
    table: SegmentTable, out: Path, settings: TrainSettings, *, work_dir: Path | None = None
) -> Bundle:
    """Train a model and write its bundle. A run that was killed goes on from its last checkpoint.

    Checkpoints lie beside `out` until the bundle is written. In a `work_dir` they stay, and are shared with
    other runs that pretrain in the same way.
    """
    table = table.subset(~np.isnan(table.labels).all(axis=1))
    if len(table) < 2:
        raise OtolithError("Training needs at least two rows with a label.")
    out = out.resolve()
    check_destination(out)
    for folder in filter(None, (work_dir, settings.cache_dir)):
        if folder.resolve().is_relative_to(out):
            raise OtolithError(f"{folder} would lie inside the bundle. Keep checkpoints and cache elsewhere.")
    checkpoints = work_dir or out.with_name(f"{out.name}.checkpoints")
    trainer = Trainer(table, settings, checkpoints)
    settings, table = trainer.settings, trainer.table
    table.require_classes(list(settings.min_bandwidth_hz))
    min_bandwidth_hz = trainer.min_bandwidth_hz
    _warn_of_presence_only(table)

    trained = train_and_validate(trainer)
    network = trained.network.cpu()
    calibration, check = _export_features(trainer)
    exported = export_network(
        network,
        calibration=calibration,
        check=check,
        thresholds=trained.thresholds,
        precision=settings.precision,
    )
    if exported.refused:
        warn(
            f"Kept float32: int8 left {exported.refused.labels_unchanged:.2%} of labels unchanged, and "
            f"scores differed by {exported.refused.mean_score_difference:.4f} on average."
        )
    weights = safetensors.torch.save(
        {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    )
    bundle = write_bundle(
        out,
        {**exported.files, WEIGHTS_FILE: weights, CURVES_FILE: plot_curves(trained.curves)},
        description=settings.description,
        classes=table.classes,
        thresholds=trained.thresholds,
        min_bandwidth_hz=min_bandwidth_hz,
        frontend=trainer.frontend,
        graphs=exported.graphs,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        network=Network(system=settings.system, width=settings.width, weights=WEIGHTS_FILE),
        export=exported.check,
        training_data=_describe(trainer, table.subset(trained.rows)),
        quality=trained.quality,
    )
    if work_dir is None:
        trainer.remove_checkpoints()
    return bundle


def _warn_of_presence_only(table: SegmentTable) -> None:
    for name, labels in zip(table.classes, table.labels.T, strict=True):
        if (labels > 0.5).any() and not (labels <= 0.5).any():
            warn(
                f"No row is without {name!r}, so the model may learn to find it everywhere. "
                "A blank cell means unknown: write 0 where a class is absent."
            )


def _export_features(trainer: Trainer) -> tuple[np.ndarray, np.ndarray]:
    """Augmented rows to calibrate on, as they span more levels and recorders, and other rows to check on."""
    rows = np.random.default_rng(trainer.settings.seed).permutation(len(trainer.table))
    split = min(CALIBRATION_ROWS, len(rows) // 2)
    examples = trainer.examples(rows[:split], steps=CALIBRATION_ROWS)
    calibration = [examples[number][0] for number in range(split)]
    return np.stack(calibration), np.stack([trainer.features(row) for row in rows[split:][:CHECK_ROWS]])


def _describe(trainer: Trainer, table: SegmentTable) -> TrainingData:
    parts = [f"{table.duration_s.sum() / 60:.1f} minutes from {len(set(table.files))} recordings"]
    if trainer.simulates:
        parts.append("mixed with simulated sounds")
    if trainer.base:
        parts.append(f"starting from {trainer.base.name} {trainer.base.card.version}")
    return TrainingData(
        description=f"{', '.join(parts)}; {trainer.settings.recipe} recipe.",
        segments=len(table),
        groups=len(set(table.groups)),
        positives=dict(zip(table.classes, (table.labels > 0.5).sum(axis=0).tolist(), strict=True)),
    )
