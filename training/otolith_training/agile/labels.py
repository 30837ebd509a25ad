"""A project's labels and training rounds, in SQLite. A change is on disk when its call returns."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from otolith.errors import OtolithError

Answer = Literal["target", "other", "unsure"]

SCHEMA = """
CREATE TABLE IF NOT EXISTS labels (
    sound TEXT NOT NULL,
    action INTEGER NOT NULL,  -- labels given together are undone together; the latest on a window stands
    recording TEXT NOT NULL,
    channel INTEGER NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    checksum INTEGER NOT NULL,  -- of the samples, so that a label never passes to other audio
    answer TEXT NOT NULL CHECK (answer IN ('target', 'other', 'unsure')),
    purpose TEXT NOT NULL,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);
CREATE INDEX IF NOT EXISTS labels_by_action ON labels (sound, action);
CREATE TABLE IF NOT EXISTS rounds (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    sound TEXT NOT NULL,
    basis TEXT NOT NULL,  -- the embedder and example that the weights belong to
    method TEXT NOT NULL,
    ratio TEXT,
    digest TEXT NOT NULL,  -- of the labels that it was trained on
    targets INTEGER NOT NULL,
    others INTEGER NOT NULL,
    weights BLOB NOT NULL,  -- little-endian float32
    bias REAL NOT NULL,
    average_precision REAL
);
"""


class Label(NamedTuple):
    recording: str
    channel: int
    start_s: float
    end_s: float
    checksum: int
    answer: Answer
    purpose: str


class Round(NamedTuple):
    method: str
    ratio: str | None
    digest: str
    targets: int
    others: int
    weights: bytes
    bias: float
    average_precision: float | None = None
    number: int | None = None


LABEL_COLUMNS, ROUND_COLUMNS = ", ".join(Label._fields), ", ".join(Round._fields)


class Labels:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._transaction() as database:
            database.executescript(SCHEMA)

    def add(self, sound: str, labels: Iterable[Label]) -> None:
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            action = _last_action(database, sound) + 1
            database.executemany(
                f"INSERT INTO labels (sound, action, {LABEL_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(sound, action, *label) for label in labels],
            )

    def undo(self, sound: str) -> list[Label]:
        """Withdraw the labels that were given last, and return them."""
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            latest, values = (
                "FROM labels WHERE sound = ? AND action = ?",
                (sound, _last_action(database, sound)),
            )
            withdrawn = [Label(*row) for row in database.execute(f"SELECT {LABEL_COLUMNS} {latest}", values)]
            database.execute(f"DELETE {latest}", values)
            return withdrawn

    def read(self, sound: str) -> list[Label]:
        """The label that stands on each window, in the order in which the windows were first labelled."""
        with self._transaction() as database:
            rows = database.execute(
                f"SELECT {LABEL_COLUMNS} FROM labels WHERE sound = ? ORDER BY rowid", [sound]
            )
            return list({row[:5]: Label(*row) for row in rows}.values())

    def add_round(self, sound: str, basis: str, new: Round) -> Round:
        with self._transaction() as database:
            cursor = database.execute(
                f"INSERT INTO rounds (sound, basis, {ROUND_COLUMNS}) VALUES (?, ?{', ?' * len(new)})",
                (sound, basis, *new),
            )
            return new._replace(number=cursor.lastrowid)

    def rounds(self, sound: str, basis: str) -> list[Round]:
        with self._transaction() as database:
            query = f"SELECT {ROUND_COLUMNS} FROM rounds WHERE sound = ? AND basis = ? ORDER BY number"
            return [Round(*row) for row in database.execute(query, (sound, basis))]

    def set_average_precision(self, number: int | None, value: float) -> None:
        with self._transaction() as database:
            database.execute("UPDATE rounds SET average_precision = ? WHERE number = ?", (value, number))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut
                yield database
        except sqlite3.Error as error:
            raise OtolithError(f"cannot use {self.path}: {error}", "unreadable") from None


def _last_action(database: sqlite3.Connection, sound: str) -> int:
    return database.execute("SELECT max(action) FROM labels WHERE sound = ?", [sound]).fetchone()[0] or 0
