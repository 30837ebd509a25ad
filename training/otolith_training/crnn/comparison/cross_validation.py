"""Train a system once for each fold and score the held-out rows. Finished folds are kept and reused."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

import numpy as np

from otolith.atomic import replacing
from otolith.errors import OtolithError
from otolith.inference.bundle import load_bundle
from otolith.inference.classifier import Classifier
from otolith.progress import console, warn
from otolith_training.caching import digest
from otolith_training.crnn.comparison.results import FoldRun, HeldOut
from otolith_training.crnn.pipeline import train_bundle
from otolith_training.crnn.settings import TrainSettings
from otolith_training.data.segments import SegmentTable
from otolith_training.data.table import check_recordings_exist
from otolith_training.evaluation.scoring import score_table


def cross_validate(
    table: SegmentTable, folds: np.ndarray, settings: TrainSettings, work_dir: Path, *, name: str
) -> HeldOut:
    """A fold's folder is named after all that shapes its result, so a changed run cannot pick it up."""
    identity = _identity(table, folds, settings)
    scores, runs = np.full_like(table.labels, np.nan), []
    k = int(folds.max()) + 1
    for fold in range(k):
        folder = work_dir / f"{settings.system}-fold{fold + 1}-{identity[:12]}"
        result, saved_scores = folder / "run.json", folder / "scores.npy"
        console.print(f"{name}, fold {fold + 1} of {k}{': already done' if result.exists() else ''}")
        if not result.exists():
            run, fold_scores = _run_fold(table, folds == fold, settings, folder)
            np.save(saved_scores, fold_scores)
            with replacing(result) as file:
                file.write_bytes(run.model_dump_json().encode())
        runs.append(FoldRun.model_validate_json(result.read_bytes()))
        scores[folds == fold] = np.load(saved_scores)
    shown = (
        "system",
        "recipe",
        "width",
        "epochs",
        "steps",
        "pretrain_steps",
        "simulation",
        "holdout",
        "precision",
    )
    return HeldOut(scores, runs, {key: getattr(settings, key) for key in (*shown, "seed")})


def _run_fold(
    table: SegmentTable, held_out: np.ndarray, settings: TrainSettings, folder: Path
) -> tuple[FoldRun, np.ndarray]:
    training = table.subset(~held_out)
    learnable = (training.labels == 1).any(axis=0)
    if not learnable.any():
        raise OtolithError(
            "One fold has no positive to train on. Comparing needs positives in at least two groups: "
            "label more, or use finer groups such as days or recordings."
        )
    for name in np.array(table.classes)[~learnable]:
        warn(f"No other fold has a positive for {name}, so this fold's model leaves it out.")
    resumed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    started = perf_counter()
    training = training.with_classes(np.array(table.classes)[learnable].tolist())
    bundle = train_bundle(training, folder / "model", settings, work_dir=folder.parent / "checkpoints")
    training_s = perf_counter() - started

    scored = score_table(Classifier(bundle, device="cpu", threads=1), table.subset(held_out))
    scores, thresholds = np.full_like(table.labels[held_out], np.nan), np.full(len(learnable), 0.5)
    scores[:, learnable], thresholds[learnable] = scored.scores, bundle.card.thresholds
    run = FoldRun(
        thresholds=thresholds.tolist(),
        parameters=bundle.card.parameters,
        precision=bundle.card.export.precision if bundle.card.export else "float32",
        training_s=None if resumed else training_s,
        inference_s=scored.inference_s,
    )
    return run, scores


def _identity(table: SegmentTable, folds: np.ndarray, settings: TrainSettings) -> str:
    check_recordings_exist(table)
    recordings = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(set(table.files))]
    columns = table.files, table.start_s, table.end_s, table.channels, table.groups, table.labels, folds
    return digest(
        version("otolith"),
        asdict(replace(settings, cache_dir=None)),
        settings.base and load_bundle(settings.base).card.sha256,
        recordings,
        table.classes,
        [column.tolist() for column in columns],
    )
