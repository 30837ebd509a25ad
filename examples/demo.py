"""Start the service, post a simulated recording, and print its labels beside the true ones."""

import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import soundfile
from rich.console import Console
from rich.table import Table

OTOLITH = [sys.executable, "-m", "otolith"]
SEGMENTS, SEED = 8, 0


def simulate(folder: Path) -> tuple[Path, list[dict[str, str]]]:
    """A recording of several scenes end to end, and the true labels of each."""
    subprocess.run(
        [*OTOLITH, "simulate", f"--out={folder}", f"--segments={SEGMENTS}", f"--seed={SEED}"], check=True
    )
    with (folder / "segments.csv").open() as file:
        truth = list(csv.DictReader(file))
    scenes, rates = zip(*(soundfile.read(folder / row["file"]) for row in truth), strict=True)
    soundfile.write(folder / "recording.wav", np.concatenate(scenes), rates[0], "PCM_24")
    return folder / "recording.wav", truth


def label(recording: Path) -> dict:
    with subprocess.Popen([*OTOLITH, "serve", "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or ():
                print(line, end="")
                if " at http://" in line:
                    connection = HTTPConnection(line.split("http://")[1].strip())
                    connection.request("POST", "/v1/classify", recording.read_bytes())
                    return json.load(connection.getresponse())
            sys.exit("The service did not start.")
        finally:
            server.terminate()
            server.communicate()


def present(classes: list[str], labels: Iterable[object]) -> str:
    return ", ".join(name for name, value in zip(classes, labels, strict=True) if value in (1, "1")) or "-"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        recording, truth = simulate(Path(folder))
        result = label(recording)
    classes = result["classes"]
    table = Table(
        "Seconds", "Label vector", "Labelled", "Simulated", caption=f"Classes: {', '.join(classes)}"
    )
    for row, scene in zip(result["segments"], truth, strict=True):
        names = present(classes, row["labels"]), present(classes, map(scene.get, classes))
        table.add_row(f"{row['start_s']:g}-{row['end_s']:g}", " ".join(map(str, row["labels"])), *names)
    Console().print(table)
    print(f"Labelled {result['audio']['duration_s']:g} s of audio in {result['latency_ms']['total']:.0f} ms.")


if __name__ == "__main__":
    main()
