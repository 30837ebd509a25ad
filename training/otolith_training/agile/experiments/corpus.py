"""A segment table as the corpus of a simulation: its test set, its example and its embeddings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from otolith.atomic import replacing
from otolith.audio import probe
from otolith.errors import OtolithError
from otolith.inference.workers import Workers, single_threaded_blas
from otolith.progress import track
from otolith_training.agile.bands import Band, fit_band
from otolith_training.agile.embedders import Embedder
from otolith_training.caching import digest
from otolith_training.data.segments import SegmentTable
from otolith_training.data.table import check_recordings_exist, table_windows

NEIGHBOURS = 6  # rows near the example, which show the band fitting what the background is like


def set_aside(
    table: SegmentTable, *, groups: Sequence[str] = (), share: float = 0, seed: int = 0
) -> tuple[SegmentTable, SegmentTable]:
    """(corpus, test set). The test set is these groups, or else this share of the files, drawn at random."""
    if unknown := sorted(set(groups) - set(table.groups)):
        raise OtolithError(
            f"No group named {unknown[0]!r}. The groups are {', '.join(np.unique(table.groups))}."
        )
    tested = np.isin(table.groups, list(groups))
    if share and not groups:
        files, file_of_row = np.unique(table.files, return_inverse=True)
        drawn = np.random.default_rng(seed).permutation(len(files))[: max(1, round(share * len(files)))]
        tested = np.isin(file_of_row, drawn)
    if tested.all():
        raise OtolithError("The test set takes the whole table, and leaves nothing to label.")
    return table.subset(~tested), table.subset(tested)


def target_labels(table: SegmentTable, target: str) -> np.ndarray:
    table.require_classes([target])
    return table.labels[:, table.classes.index(target)]


def draw_example(table: SegmentTable, target: str, *, seed: int) -> int:
    positives = np.flatnonzero(target_labels(table, target) == 1)
    if not len(positives):
        raise OtolithError(
            f"No row outside the test set holds {target}, so there is no example to start from."
        )
    return int(np.random.default_rng(seed).choice(positives))


def example_band(
    table: SegmentTable,
    example: int,
    *,
    limits_hz: tuple[float, float] | None = None,
    shift: bool = True,
    several: bool = False,
) -> Band:
    """The band fitted to one row. The window is as long as the table's longest row."""
    check_recordings_exist(table)
    file = table.files[example]
    near = np.flatnonzero((table.files == file) & (table.channels == table.channels[example]))
    near = near[near != example]
    near = near[np.argsort(np.abs(table.start_s[near] - table.start_s[example]), kind="stable")[:NEIGHBOURS]]
    sample_rate = probe(file).sample_rate
    windows = table_windows(table.subset([example, *near]), sample_rate=sample_rate)
    samples, *background = (window for _, window, _ in sorted(windows, key=lambda found: found[0]))
    window_s = round(float(table.duration_s.max()), 3)
    return fit_band(
        samples,
        sample_rate,
        background=background,
        limits_hz=limits_hz,
        window_s=window_s,
        shift=shift,
        several=several,
    )


def embed_table(
    table: SegmentTable, embedder: Embedder, cache: Path, *, threads: int | None = None
) -> np.ndarray:
    """Float16 (rows, dimension), as a project keeps them. A window is embedded once, whatever table asks."""
    check_recordings_exist(table)

    def embed_file(file: Path) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(table.files == file)
        return rows, _embed_recording(table.subset(rows), embedder, cache)

    files = sorted(set(table.files))
    embeddings = np.empty((len(table), embedder.dimension), np.float16)
    with Workers(threads) as workers, single_threaded_blas:
        for rows, found in track(workers.in_order(embed_file, files), "Embedding", len(files)):
            embeddings[rows] = found
    return embeddings


def _embed_recording(table: SegmentTable, embedder: Embedder, cache: Path) -> np.ndarray:
    file, stat = table.files[0], table.files[0].stat()
    path = cache / "embeddings" / digest(embedder.key, file, stat.st_size, stat.st_mtime_ns)
    record = np.dtype([("span", "<f8", 3), ("embedding", "<f2", (embedder.dimension,))])
    kept = np.fromfile(path, record) if path.exists() else np.empty(0, record)
    known = {tuple(span): embedding for span, embedding in kept}
    spans = list(zip(table.channels, table.start_s, table.end_s, strict=True))
    if missing := [row for row, span in enumerate(spans) if span not in known]:
        rate = embedder.frontend.sample_rate
        for index, samples, bandwidth_hz in table_windows(
            table.subset(missing), sample_rate=rate, window_s=embedder.window_s
        ):
            known[spans[missing[index]]] = embedder.embed_windows([(samples, bandwidth_hz)])[0]
        with replacing(path) as out:
            out.write_bytes(np.array(list(known.items()), record).tobytes())
    return np.array([known[span] for span in spans], np.float16)
