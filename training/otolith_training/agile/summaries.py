"""What the agile commands print."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from otolith.inference.bundle import Bundle
from otolith.progress import report_error, warn
from otolith_training.agile.estimates import Findings, summary
from otolith_training.agile.indexing import Indexed
from otolith_training.agile.project_desk import ProjectDesk


def print_indexed(done: Sequence[Indexed], project: Path, *, is_shard: bool) -> None:
    for each in done:
        embedder, band, windows = each.embedder, each.embedder.band, len(each.index.places)
        heard = f"{band.low_hz or 0:,.0f} to {band.high_hz:,.0f} Hz" if band.high_hz else "no band fitting"
        print(f"{', '.join(each.sounds)}: {heard}, windows of {embedder.window_s:.3g} s")
        if beside := " and ".join(
            f"{low_hz:,.0f} to {high_hz:,.0f} Hz" for low_hz, high_hz in band.beside_hz
        ):
            print(f"  Also heard, for your labels to choose from: {beside}")
        print(f"  Embedder: {embedder.name} ({embedder.licence})")
        print(f"  Files: {each.embedded:,} embedded, {each.removed:,} gone, {len(each.failures):,} failed")
        if not is_shard:
            hours = windows * embedder.window_s / 3600
            print(
                f"  Index: {len(each.index.entries):,} recordings, {windows:,} windows, {hours:,.1f} h",
                flush=True,
            )
        for url, message in sorted(each.failures.items()):
            report_error(f"{url}: {message}")
    if is_shard:
        print("When every shard has finished, run this once more without --shard.")
    elif all(len(each.index.places) for each in done):
        print(f"Next: otolith agile label {shlex.quote(str(project))}")


def print_detector(desks: Sequence[ProjectDesk], bundle: Bundle, reviews: Mapping[str, Findings]) -> None:
    for desk, threshold in zip(desks, bundle.card.thresholds, strict=True):
        trained = f"trained on {desk.round.targets} target and {desk.round.others} other windows"
        lines = summary(reviews[desk.name]) if desk.name in reviews else []
        print(f"{desk.name}: {trained}, threshold {threshold:.3g}", *lines, sep="\n  ", flush=True)
        if not lines:
            warn(f"{desk.name} has no review, so its quality is unmeasured: see Review on the labelling page")
        if desk.set_aside:
            warn(f"{desk.set_aside} of its labels are set aside: their audio is gone or has changed")
    print(f"Wrote {bundle.path}, with the embedder {desks[0].embedder.name} ({desks[0].embedder.licence})")
