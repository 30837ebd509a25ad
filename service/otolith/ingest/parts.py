"""A part is one Parquet file: one model's rows for one recording, with its record in the footer.

Since rows and record are replaced together, no crash can leave them at odds.
"""

import json
from dataclasses import dataclass, field
from enum import IntFlag
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from otolith.inference.results import SCORE_DECIMALS
from otolith.text import printable

RECORD_KEY = b"otolith"
SCHEMA = pa.schema(
    {
        "deployment": pa.string(),
        "file": pa.string(),
        "model": pa.string(),
        "model_version": pa.string(),
        "channel": pa.int32(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "time": pa.timestamp("us", "UTC"),
        "flags": pa.list_(pa.string()),
        "scores": pa.list_(pa.float32()),
    }
)


class Flags(IntFlag):
    partial = 1
    silent = 2
    clipped = 4
    out_of_water = 8
    skipped = 16
    """Within the seconds that the deployment skips at each file's start."""
    spliced = 32
    """Across a gap in the recorder's clock."""


NOT_EFFORT = Flags.silent | Flags.out_of_water | Flags.skipped | Flags.spliced
FLAG_NAMES = [[str(flag.name) for flag in Flags(bits)] for bits in range(2 ** len(Flags))]


@dataclass(slots=True)
class Record:
    """What is known of one recording under one model."""

    deployment: str
    url: str
    """Where the audio lies: an absolute path or a URL."""
    model: str
    model_version: str
    fingerprint: str
    scoring: str
    """A digest of the model and the settings that gave the scores."""
    sample_rate: int
    channels: int
    duration_s: float
    warnings: list[str] = field(default_factory=list)
    """Damage that did not stop the analysis."""
    timing: str = ""
    """A digest of all that gave the times and the deployment's flags."""
    pieces: list[tuple[float, int]] = field(default_factory=list)
    """For each unbroken stretch, its offset in seconds and its UTC start in microseconds since 1970."""
    clock_note: str = ""
    """Why there are no times, or what is doubtful about them."""
    former: list[tuple[str, str]] = field(default_factory=list)
    """The deployments and URLs under which it was stored before it moved."""
    head: str = ""
    """A digest of the file's first bytes, by which it is known again after a move."""
    part: str = ""
    """The name of its Parquet file."""

    def __post_init__(self) -> None:
        self.former = [(deployment, url) for deployment, url in self.former]  # JSON has no tuples

    @property
    def file(self) -> str:
        """The `file` column."""
        return printable(self.url)


@dataclass
class Rows:
    """One part's rows as arrays, in order of `start_s` and then `channel`."""

    record: Record
    channel: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    time: np.ndarray
    """UTC datetime64[us]; NaT where the recording's start is unknown."""
    flags: np.ndarray
    """Bits of `Flags`."""
    scores: np.ndarray
    """Float64 (rows, classes); NaN where a class cannot be heard."""

    def __len__(self) -> int:
        return len(self.start_s)

    @property
    def is_effort(self) -> np.ndarray:
        """Whether each row says anything about the sea."""
        return self.flags & int(NOT_EFFORT) == 0


def encode_part(rows: Rows) -> bytes:
    record, (count, classes) = rows.record, rows.scores.shape
    names = record.deployment, record.file, record.model, record.model_version
    scores = pa.array(rows.scores.astype(np.float32).ravel(), from_pandas=True)
    columns = [
        *(pa.repeat(name, count) for name in names),
        *(rows.channel, rows.start_s, rows.end_s, rows.time),
        [FLAG_NAMES[bits] for bits in rows.flags.tolist()],
        pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * classes, scores),
    ]
    fields = {name: getattr(record, name) for name in Record.__slots__ if name != "part"}
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        SCHEMA,
        compression="zstd",
        use_dictionary=SCHEMA.names[:5],
        write_statistics=["deployment", "model", "time"],
        write_page_checksum=True,
        store_schema=False,
    ) as writer:
        writer.write_table(pa.table(columns, schema=SCHEMA))
        writer.add_key_value_metadata({RECORD_KEY: json.dumps(fields)})
    return bytes(sink.getvalue())


def read_record(path: Path) -> Record:
    with pa.OSFile(str(path)) as file:
        return _record(_open(file), path)


def read_rows(path: Path) -> Rows:
    reader = _open(pa.BufferReader(path.read_bytes()))
    table = reader.read_all(column_indices=range(4, len(SCHEMA)), use_threads=False).combine_chunks()
    channel, start_s, end_s, time, names, scores = (column.chunk(0) for column in table.columns)
    flags = np.zeros(len(table), np.uint8)
    if len(names.values):
        bits = np.array([Flags[name] for name in names.values.to_pylist()], np.uint8)
        np.bitwise_or.at(flags, names.value_parent_indices().to_numpy(), bits)
    values = scores.values.to_numpy(zero_copy_only=False).reshape(len(table), -1)
    channel, start_s, end_s, time = (
        it.to_numpy(zero_copy_only=False) for it in (channel, start_s, end_s, time)
    )
    exact = values.astype(np.float64).round(SCORE_DECIMALS)
    return Rows(_record(reader, path), channel, start_s, end_s, time, flags, exact)


def _open(file: pa.NativeFile) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    reader.open(file, page_checksum_verification=True)
    return reader


def _record(reader: pq.ParquetReader, path: Path) -> Record:
    return Record(**json.loads(reader.metadata.metadata[RECORD_KEY]), part=path.name)
