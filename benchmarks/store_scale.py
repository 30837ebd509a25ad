"""Time and peak memory of every export and the report on one core, on a year of rows.

python benchmarks/store_scale.py prepare FOLDER [--days 365]
python benchmarks/store_scale.py run FOLDER [--only csv report ...]

The store is that of continuous 20-minute files: 10.5 million rows a year. Its scores are invented, with
encounters, a daily cycle, false alarms, a week's outage and a silent day. The recordings that the report
draws are hard links to one file.
"""

import argparse
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from http_harness import OTOLITH, write_recording
from otolith.audio.clocks import Clock
from otolith.inference.bundle import load_bundle
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Flags, Record, Rows, encode_part
from otolith.ingest.sources import Recording
from otolith.ingest.store import Store, part_name
from otolith.ingest.timing import place
from suite.measure import run_command

FILE_S, ROWS = 1200, 400
START = datetime(2024, 1, 1, tzinfo=UTC)
OUTAGE_DAYS, SILENT_DAY = range(20, 27), 9
COMMANDS = {
    "csv": "export --format csv",
    "events": "export --format csv --rows events",
    "raven": "export --format raven",
    "audacity": "export --format audacity",
    "netcdf": "export --format netcdf",
    "pars": "export --format pars --organization TEST --detector TEST",
    "report": "report",
}


def invent_scores(rng: np.random.Generator, start: datetime, classes: int) -> np.ndarray:
    scores = 0.25 * rng.random((ROWS, classes)) ** 4
    activity = 0.12 * (1.1 + np.cos(2 * np.pi * start.hour / 24)) * (1.1 + np.sin(start.toordinal() / 9))
    for column in range(classes):
        chance = np.full(ROWS, 1e-3)
        if rng.random() < activity / (1 + column):
            chance[rng.integers(ROWS) :] = 0.7
        positive = rng.random(ROWS) < chance
        scores[positive, column] = rng.uniform(0.5, 1, positive.sum())
    return scores.round(6)


def prepare(folder: Path, days: int, seed: int = 0) -> None:
    (folder / "audio").mkdir(parents=True)
    audio, store = write_recording(folder / "audio.wav", FILE_S, seed=seed), Store.create(folder / "store")
    bundle, rng = load_bundle("soundscape"), np.random.default_rng(seed)
    deployment = Deployment(name="year", site="Invented", latitude=38.4, longitude=-9.1, skip_s=3)
    store.add_card(bundle.name, bundle.card)
    store.add_deployment(deployment, str(folder / "audio"))
    start_s, size = 3.0 * np.arange(ROWS), audio.stat().st_size
    recorded = [day for day in range(days + len(OUTAGE_DAYS)) if day not in OUTAGE_DAYS][:days]
    for day in recorded:
        for offset_s in range(0, 86_400, FILE_S):
            start = START + timedelta(days=day, seconds=offset_s)
            (path := folder / "audio" / f"{start:%Y%m%dT%H%M%SZ}.wav").hardlink_to(audio)
            names = deployment.name, str(path), bundle.name
            record = Record(*names, bundle.card.version, f"{size}:0", "", 96_000, 1, FILE_S)
            flags = np.full(ROWS, Flags.silent * (day == SILENT_DAY), np.uint8)
            scores = invent_scores(rng, start, len(bundle.card.classes))
            rows = Rows(record, np.ones(ROWS, np.int32), start_s, start_s + 3, start_s, flags, scores)
            rows = place(rows, Recording(str(path), size, ""), Clock.starting(start), deployment)
            (store.segments / part_name(*names)).write_bytes(encode_part(rows))


def run(folder: Path, names: list[str]) -> None:
    rows = ROWS * len(list((folder / "store" / "segments").iterdir()))
    print(f"{rows:,} rows\n\n| Command | Elapsed (s) | Peak memory (MB) | Output (MB) |")
    print("| --- " * 4 + "|")
    for name in names:
        out = folder / f"{name}.{'html' if name == 'report' else 'out'}"
        took = run_command([*OTOLITH, *COMMANDS[name].split(), folder / "store", "--out", out])
        print(
            f"| {name} | {took.seconds:.1f} | {took.peak_mb:.0f} | {out.stat().st_size / 1e6:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["prepare", "run"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    arguments = parser.parse_args()
    if arguments.step == "run":
        return run(arguments.folder, arguments.only)
    prepare(arguments.folder, arguments.days)


if __name__ == "__main__":
    main()
