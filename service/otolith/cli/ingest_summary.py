"""What `otolith ingest` prints when it ends."""

from otolith.ingest.pipeline import Summary
from otolith.ingest.problems import clock_problems, damaged_files, failed_files
from otolith.text import printable


def print_summary(summary: Summary) -> None:
    counts = summary.counts
    states = {"already done": counts["done"], "labelled": counts["labelled"], "failed": counts["failed"]}
    rarer = {"retimed": counts["retimed"], "left": counts["waiting"], "excluded": summary.excluded}
    states |= {state: count for state, count in rarer.items() if count}
    tally = ", ".join(f"{count} {state}" for state, count in states.items())
    print(f"{summary.deployment}: {counts.total() + summary.excluded} file(s): {tally}")
    if counts["waiting"]:
        print("Nothing is lost: the same command carries on from here")
    if summary.outdated:
        print(f"{summary.outdated} file(s) keep the deployment's earlier settings: ingest their source again")
    for problem, urls in clock_problems(summary.records).items():
        print(f"{len(urls)} file(s), such as {printable(urls[0])}, {problem}")
    sections = {
        "Damaged, and labelled as far as possible": damaged_files(summary.records),
        "Outstanding failures": failed_files(summary.failures, summary.records),
    }
    for title, problems in sections.items():
        if problems:
            print(f"{title} ({len(problems)}):")
            for file, problem in problems:
                print(f"  {file}: {problem}")
