"""Ingestion against the bare Classifier, on one core and two, and over many short files.

python benchmarks/ingest_speed.py prepare FOLDER [--long 24] [--short 10000]
python benchmarks/ingest_speed.py run FOLDER

The files of each kind are hard links to one recording, so every contender reads from the page cache and the
disk's speed is left out. Ingestion is timed as a whole command; the Classifier after it has loaded.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from http_harness import OTOLITH, write_recording
from suite.inputs import link_hourly

BARE = """
import sys, time
from pathlib import Path
from otolith import Classifier

classifier = Classifier(sys.argv[2], threads=1)
started, cpu_started = time.perf_counter(), time.process_time()
for path in list(Path(sys.argv[1]).iterdir())[:: int(sys.argv[3])]:
    classifier.classify(path)
print(time.perf_counter() - started, time.process_time() - cpu_started)
"""


def prepare(folder: Path, kind: str, seconds: int, count: int) -> None:
    (folder / kind).mkdir(parents=True)
    link_hourly(write_recording(folder / f"{kind}.wav", seconds), folder / kind, count)


def on_cores(cores: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]


def classify(source: Path, model: str, cores: int) -> tuple[float, float]:
    """Elapsed and CPU seconds, with an equal share of the files for a process on each core."""
    command = [*on_cores(cores), sys.executable, "-c", BARE, str(source), model, str(cores)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(cores)]
    elapsed_s, cpu_s = zip(*(map(float, it.communicate()[0].split()) for it in processes), strict=True)
    return max(elapsed_s), sum(cpu_s)


def ingest(source: Path, model: str, cores: int, *, anew: bool = True) -> tuple[float, float]:
    """Elapsed and CPU seconds."""
    store = source.with_name("store")
    if anew and store.exists():
        shutil.rmtree(store)
    started = time.perf_counter()
    command = [*on_cores(cores), *OTOLITH, "ingest", source, "--out", store, "--model", model]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def run(folder: Path, model: str) -> None:
    def show(name: str, times: tuple[float, float], comparison: str = "") -> float:
        print(f"| {name} | {times[0]:.1f} | {times[1]:.1f} | {comparison} |", flush=True)
        return times[0]

    long, short = folder / "long", folder / "short"
    longs, shorts = (len(list(source.iterdir())) for source in (long, short))
    (folder / "long.wav").read_bytes()
    print("| Run | Elapsed (s) | CPU (s) | |\n| --- | --- | --- | --- |")
    bare_s = show(f"Classifier, {longs} files of 20 min, one core", classify(long, model, 1))
    times = classify(long, model, 2)
    show("A Classifier on each of two cores", times, f"{bare_s / times[0]:.2f} times one core: the limit")
    times = ingest(long, model, 1)
    one_s = show("Ingestion, one core", times, f"{bare_s / times[0]:.0%} of the Classifier's throughput")
    times = ingest(long, model, 2)
    show("Ingestion, two cores", times, f"{one_s / times[0]:.2f} times one core")
    times = ingest(short, model, 2)
    show(f"{shorts:,} files of 3 s, two cores", times, f"{shorts / times[0]:.0f} files a second")
    show("The same again, with nothing to do", ingest(short, model, 2, anew=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["prepare", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--long", type=int, default=24, help="files of 20 minutes")
    parser.add_argument("--short", type=int, default=10_000, help="files of 3 s")
    parser.add_argument("--model", default="soundscape")
    arguments = parser.parse_args()
    if arguments.step == "run":
        return run(arguments.folder, arguments.model)
    prepare(arguments.folder, "long", 1200, arguments.long)
    prepare(arguments.folder, "short", 3, arguments.short)


if __name__ == "__main__":
    main()
