"""What `otolith ingest` prints when it ends."""

import sys
from collections.abc import Iterator

from otolith.ingest.pipeline import Summary
from otolith.ingest.problems import clock_problems, damaged_files, failed_files
from otolith.ingest.timing import iso_time, microseconds, span
from otolith.text import printable


def print_summary(summary: Summary) -> None:
    """A name that the output's encoding lacks is escaped, so that the list of failures is complete."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in _lines(summary):
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def _times(summary: Summary) -> Iterator[str]:
    """A wrong zone, a misread name or a clock that was reset shows here first."""
    if not (spans := {record.url: span(record) for record in summary.records if record.pieces}.values()):
        return
    starts, ends = zip(*spans, strict=True)
    yield f"Recorded from {iso_time(min(starts))} to {iso_time(max(ends))}"
    deployment = summary.deployment
    first = microseconds(deployment.in_water) if deployment.in_water else min(starts)
    last = microseconds(deployment.out_of_water) if deployment.out_of_water else max(ends)
    if dry := sum(end <= first or start >= last for start, end in spans):
        yield f"{dry} file(s) lie wholly outside the time in the water, and are not effort"


def _lines(summary: Summary) -> Iterator[str]:
    counts = summary.counts
    states = {"already done": counts["done"], "labelled": counts["labelled"], "failed": counts["failed"]}
    rarer = {"retimed": counts["retimed"], "left": counts["waiting"], "excluded": summary.excluded}
    states |= {state: count for state, count in rarer.items() if count}
    tally = ", ".join(f"{count} {state}" for state, count in states.items())
    yield f"{summary.deployment.name}: {counts.total() + summary.excluded} file(s): {tally}"
    yield from _times(summary)
    if summary.pruned:
        yield f"The rows of {summary.pruned} excluded or deleted file(s) were removed"
    if urls := summary.left_over:
        yield (
            f"{len(urls)} excluded or deleted file(s), such as {printable(urls[0])}, "
            "still count in exports and reports: --prune removes their rows"
        )
    if counts["waiting"]:
        yield "Nothing is lost: the same command carries on from here"
    if summary.outdated:
        yield f"{summary.outdated} file(s) keep the deployment's earlier settings: ingest their source again"
    for problem, urls in clock_problems(summary.records).items():
        yield f"{len(urls)} file(s), such as {printable(urls[0])}, {problem}"
    sections = {
        "Damaged, and labelled as far as possible": damaged_files(summary.records),
        "Outstanding failures": failed_files(summary.failures, summary.records),
    }
    for title, problems in sections.items():
        if problems:
            yield f"{title} ({len(problems)}):"
            for file, problem in problems:
                yield f"  {file}: {problem}"
