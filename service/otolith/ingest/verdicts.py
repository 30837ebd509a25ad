"""What reviewers made of a store's rows: a log that is only ever added to."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from otolith.errors import OtolithError
from otolith.ingest.parts import Record


@dataclass(frozen=True)
class Verdict:
    deployment: str
    url: str
    model: str
    model_version: str
    channel: int
    start_s: float
    end_s: float
    label: str
    """The class that was judged."""
    present: bool | None
    """None where the reviewer was unsure."""
    score: float
    purpose: str = ""
    """Why the row was shown, so that a random sample can be told from a day's strongest rows."""
    head: str = ""
    """That of the file that was heard, as in its record."""

    @property
    def subject(self) -> tuple[str, str, str, int, float, str]:
        return self.deployment, self.url, self.model, self.channel, self.start_s, self.label


class Verdicts:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, verdict: Verdict) -> None:
        """It is on disk when this returns."""
        self._append(asdict(verdict))

    def undo(self) -> Verdict | None:
        """Withdraw the latest verdict that stands, and return it."""
        if not (standing := self._history()):
            return None
        self._append({"undo": asdict(standing[-1])})
        return standing[-1]

    def read(self, records: Iterable[Record] = ()) -> list[Verdict]:
        """The latest verdict on each row and class, oldest first.

        They follow `records` that have moved, and do not pass to another recording that takes one's place.
        """
        stored_at: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
        for record in records:
            stored_at[record.deployment, record.url, record.model].insert(0, record)
            for former in record.former:
                stored_at[*former, record.model].append(record)
        latest: dict[object, Verdict] = {}
        for verdict in self._history():
            if there := stored_at.get((verdict.deployment, verdict.url, verdict.model)):
                if not (heard := [record for record in there if verdict.head in ("", record.head)]):
                    continue
                verdict = replace(verdict, deployment=heard[0].deployment, url=heard[0].url)
            latest.pop(verdict.subject, None)
            latest[verdict.subject] = verdict
        return list(latest.values())

    def _history(self) -> list[Verdict]:
        standing: list[Verdict] = []
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line)
            except ValueError:
                continue  # cut short by a crash or a full disk, and so never acknowledged
            try:
                verdict = Verdict(**entry.get("undo", entry))
            except (TypeError, AttributeError):
                raise OtolithError(f"{self.path}, line {number}: this is not a verdict") from None
            if "undo" not in entry:
                standing.append(verdict)
            elif verdict in standing:
                del standing[-1 - standing[::-1].index(verdict)]
        return standing

    def _append(self, entry: dict[str, object]) -> None:
        line = json.dumps(entry).encode() + b"\n"
        try:
            with self.path.open("a+b") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
                file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OtolithError(f"cannot write {self.path}: {error.strerror}", "no_space") from None
