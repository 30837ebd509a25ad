"""Peak memory of `otolith train` on 1,000 and on 100,000 segments. It needs 8 GB of temporary disk.

python benchmarks/training_memory.py [--segments 1000 100000] [--steps 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from http_harness import write_recording

SEGMENTS_PER_FILE = 100


def write_survey(folder: Path, segments: int) -> Path:
    """Hard links to one recording of noise, which training takes for different recordings."""
    first = write_recording(folder / "recording.wav", 3 * SEGMENTS_PER_FILE)
    labels = np.random.default_rng(0).integers(2, size=(segments, 2))
    lines = ["file,start_s,end_s,group,first,second"]
    for row, (one, other) in enumerate(labels):
        file, place = divmod(row, SEGMENTS_PER_FILE)
        if place == 0:
            os.link(first, folder / f"{file}.wav")
        lines.append(f"{file}.wav,{3 * place},{3 * place + 3},{file},{one},{other}")
    (folder / "segments.csv").write_text("\n".join(lines))
    return folder / "segments.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    print("| Segments | Peak memory (MB) | Seconds |\n| --- | --- | --- |")
    for segments in arguments.segments:
        with tempfile.TemporaryDirectory() as folder:
            table, started = write_survey(Path(folder), segments), perf_counter()
            options = [f"--out={folder}/model", f"--cache-dir={folder}/cache", f"--steps={arguments.steps}"]
            command = [sys.executable, "-m", "otolith", "train", str(table), *options]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit("Training failed.")
        print(f"| {segments:,} | {usage.ru_maxrss / 1024:.0f} | {perf_counter() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
