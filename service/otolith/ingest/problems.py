"""The files that need someone's attention, in the words that summaries and reports share."""

from collections.abc import Iterable

from otolith.audio import clocks
from otolith.ingest.parts import Record
from otolith.ingest.store import FailedFile
from otolith.text import printable

REMEDIES = {
    clocks.NO_ZONE: 'Ingest them again with --zone, or zone = "..." in the deployment file',
    clocks.NO_TIME: "If the name or folders hold one, ingest them again with --name-pattern and --zone",
    clocks.NO_MATCH: "Correct --name-pattern",
    clocks.AMBIGUOUS: "Give --zone as the offset that the recorder was set to",
}


def failed_files(failures: Iterable[FailedFile], records: Iterable[Record]) -> list[tuple[str, str]]:
    """Each file and cause once, however many models it failed for."""
    stored = {(record.deployment, record.url, record.model) for record in records}
    grouped: dict[tuple[str, str, str], list[FailedFile]] = {}
    for failure in sorted(failures):
        grouped.setdefault((failure.url, failure.message, failure.cause), []).append(failure)
    problems = []
    for (url, message, cause), group in sorted(grouped.items()):
        models = ", ".join(dict.fromkeys(failure.model for failure in group))
        is_kept = any((failure.deployment, url, failure.model) in stored for failure in group)
        problem = f"{message}{'; its earlier rows are kept' * is_kept} [{cause}, for {models}]"
        problems.append((printable(url), printable(problem)))
    return problems


def damaged_files(records: Iterable[Record]) -> list[tuple[str, str]]:
    return sorted({(record.file, warning) for record in records for warning in record.warnings})


def clock_problems(records: Iterable[Record]) -> dict[str, list[str]]:
    """The files' URLs, by the end of a sentence about them."""
    grouped: dict[str, set[str]] = {}
    for record in records:
        if record.clock_note or not record.pieces:
            state = "have doubtful times" if record.pieces else "have no times, and are in no summary"
            remedy = f". {REMEDIES[record.clock_note]}" if record.clock_note in REMEDIES else ""
            grouped.setdefault(f"{state}: {record.clock_note}{remedy}", set()).add(record.url)
    return {problem: sorted(urls) for problem, urls in sorted(grouped.items())}
