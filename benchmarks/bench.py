"""One table of time and peak memory for every way of using Otolith, each beside its peers. It needs Linux.

    python benchmarks/bench.py [ROW ...] [--inputs DIR] [--seed N] [--smoke]

A ROW is a name, the start of one up to a hyphen (upload), or a quoted glob ('*-384k'). The exit status is 1
if a peer on the same weights gives other scores; a missed target only shows in the table.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatch
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from suite.inputs import SMOKE, Bench, Sizes
from suite.measure import Repeats
from suite.table import HEADING, LEGEND, Row, measure_row

AREAS = ("service", "local", "archives", "training", "agile")
PACKAGES = (
    "otolith",
    "onnxruntime",
    "openvino",
    "librosa",
    "torch",
    "ai-edge-litert",
    "duckdb",
    "scikit-learn",
)
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
SIZE_OPTIONS = {
    "seconds": "an upload's length",
    "days": "the store's",
    "windows": "a labelling round's corpus",
}
USUAL_REPEATS = Repeats(3, fill_s=0.5, enough_s=2.0)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all that --list does not mark")
    parser.add_argument("--list", action="store_true", help="name the rows, and measure nothing")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep prepared inputs here between runs")
    parser.add_argument("--seed", type=int, default=2718, help="for the simulated inputs")
    parser.add_argument("--repeats", type=int, help="timed runs at least; by default 3, or 2 if slow")
    parser.add_argument("--bundle", type=Path, help="a trained CMLC for the paper-cmlc rows")
    parser.add_argument("--no-peers", action="store_true", help="measure only Otolith's side")
    parser.add_argument(
        "--smoke", action="store_true", help="tiny inputs, once: it shows only that rows work"
    )
    for name, meaning in SIZE_OPTIONS.items():
        parser.add_argument(f"--{name}", type=int, help=f"{meaning} ({getattr(Sizes, name)})")
    return parser.parse_intermixed_args()


def select(rows: list[Row], patterns: list[str]) -> list[Row]:
    """A row that is not run by default is picked by its whole name or a glob."""

    def matches(row: Row, pattern: str) -> bool:
        return fnmatch(row.name, pattern) or (row.by_default and row.name.startswith(f"{pattern}-"))

    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            sys.exit(f"No row matches {pattern!r}. See --list.")
    return [
        row
        for row in rows
        if any(matches(row, each) for each in patterns) or (not patterns and row.by_default)
    ]


def print_table(rows: list[Row], *, with_peers: bool) -> None:
    print(HEADING, flush=True)
    disagreeing = {}
    for row in rows:
        for line in measure_row(row, with_peers=with_peers):
            print(line, flush=True)
            if not line.scores_agree:
                disagreeing[row.name] = True
    print()
    for note in dict.fromkeys([LEGEND, *(row.note for row in rows if row.note)]):
        print(f"- {note}")
    if disagreeing:
        sys.exit(f"Peers on the same weights gave other scores in: {', '.join(disagreeing)}")


def main() -> None:
    options = parse_arguments()
    given = {name: value for name in SIZE_OPTIONS if (value := getattr(options, name))}
    sizes = replace(SMOKE if options.smoke else Sizes(), **given)
    repeats = Repeats(1) if options.smoke else USUAL_REPEATS
    if options.repeats:
        repeats = Repeats(options.repeats, repeats.fill_s)
    with tempfile.TemporaryDirectory(prefix="otolith-bench-") as folder:
        scratch = Path(folder)
        inputs = (options.inputs or scratch / "inputs").resolve()
        os.environ.update(ENVIRONMENT, XDG_CACHE_HOME=str(scratch / "cache"))
        bench = Bench(inputs, scratch, options.seed, sizes, repeats, options.bundle)
        rows = [row for area in AREAS for row in import_module(f"suite.{area}").rows(bench)]
        if options.list:
            for row in rows:
                print(f"{row.name:<25}{row.case}{'' if row.by_default else ' (only by name)'}")
            return
        rows = select(rows, options.rows)
        print("A smoke run: its figures mean nothing. " * options.smoke + f"Seed {options.seed}; ", end="")
        print(", ".join(f"{name} {version(name)}" for name in PACKAGES), end="\n\n")
        print_table(rows, with_peers=not options.no_peers)


if __name__ == "__main__":
    main()
