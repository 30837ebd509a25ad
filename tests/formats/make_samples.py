"""Make a sample of each stored format from simulated audio: `python tests/formats/make_samples.py OUT`.

Projects and stores hold the absolute path of their audio, so the work is done in `HOME`, which names no
machine or user. It must not exist yet, and is removed afterwards. An oracle gives the labels and verdicts.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from itertools import compress
from pathlib import Path

import numpy as np
import soundfile

from otolith import Classifier
from otolith.ingest.store import Store
from otolith_training.agile.desk import Desk
from otolith_training.agile.project import Project
from otolith_training.agile.project_desk import ProjectDesk
from otolith_training.agile.schemas import Marking, Training, Wanted
from otolith_training.agile.store_desk import StoreReview

HOME = Path("/data/otolith-sample")
MODIFIED_S = 1_714_608_000  # part of a recording's fingerprint, and lost in a checkout
RATE = 4800  # just high enough for the built-in embedder to add a second band
WINDOW_S = 3
GRUNTS = {"20240501T120000Z.flac": "1010010010", "day2/20240502T120000Z.flac": "0100101001"}


def otolith(*arguments: object, check: bool = True) -> None:
    subprocess.run([sys.executable, "-m", "otolith", *map(str, arguments)], check=check)


def write_audio() -> None:
    """Falling calls in the windows marked 1, in noise that is faint enough to compress well."""
    rng, time_s = np.random.default_rng(0), np.arange(RATE * 3 // 4) / RATE
    for name, marks in GRUNTS.items():
        windows = rng.normal(0, 1.5, (len(marks), WINDOW_S * RATE))
        for window in compress(windows, map(int, marks)):
            phase = 2 * np.pi * rng.uniform(110, 130) * (time_s - 0.12 * time_s**2)
            call = np.hanning(len(phase)) * (np.sin(phase) + np.sin(2 * phase) / 2)
            window[RATE : RATE + len(call)] += rng.uniform(3, 12) * call
        path = Path("audio", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, windows.ravel().round().astype(np.int16), RATE)
        os.utime(path, (MODIFIED_S, MODIFIED_S))


def answer_batch(desk: Desk, wanted: Wanted) -> None:
    for tile in desk.tiles(desk.choose(wanted)):
        (marks,) = (marks for name, marks in GRUNTS.items() if name.endswith(tile.recording))
        answer = "target" if marks[round(tile.start_s / WINDOW_S)] == "1" else "other"
        desk.mark(Marking(windows=[tile.window], answer=answer, review=wanted.source == "review"))


def make_crnn() -> None:
    otolith("simulate", "--out", "scenes", "--segments", 60)
    options = "--width", 0.05, "--steps", 100, "--no-simulation", "--cache-dir", "cache", "--device", "cpu"
    otolith("train", "scenes/segments.csv", "--out", "crnn", *options)
    samples, rate = soundfile.read("scenes/audio/scene_00003.wav", 28_800)
    soundfile.write("wideband.flac", samples, rate, "PCM_16")


def make_project() -> dict[str, object]:
    example = "--example", Path("audio", min(GRUNTS)), "--at", 0.9, 1.9
    otolith("agile", "start", "audio", "--project", "project", "--name", "grunt", *example, "--jobs", 1)
    desk = ProjectDesk(Project(Path("project")), "grunt")
    answer_batch(desk, Wanted(source="similar", count=4))
    answer_batch(desk, Wanted(source="extremities", count=5, train=Training()))
    desk.mark(Marking(windows=desk.choose(Wanted(source="default", count=1)), answer="unsure"))
    answer_batch(desk, Wanted(source="review", count=7))
    overview = desk.overview("review")
    otolith("agile", "export", "project", "--out", "detector")
    return {
        "windows": [tile.model_dump() for tile in desk.tiles(range(len(desk.windows)))],
        "reviewed": overview.reviewed,
        "curve": [point.model_dump() for point in overview.curve],
    }


def make_store() -> dict[str, object]:
    """Two models, a file that fails, and verdicts of which one is withdrawn."""
    Path("audio/empty.wav").touch()
    deployment = "--name", "sample", "--site", "Simulated", "--latitude", 38.5, "--longitude", -9
    models = "--model", "crnn", "--model", "detector"
    otolith("ingest", "audio", "--out", "store", *models, *deployment, "--jobs", 1, check=False)
    Path("audio/empty.wav").unlink()
    store = Store("store")
    desk = StoreReview(store, store.model("detector")).desk("grunt")
    answer_batch(desk, Wanted(source="days", count=2))
    answer_batch(desk, Wanted(source="review", count=6))
    for window in desk.choose(Wanted(source="strongest", count=2)):
        desk.mark(Marking(windows=[window], answer="unsure"))
    desk.undo()
    return {"verdicts": list(map(asdict, store.verdicts.read())), "reviewed": desk.reviewed}


def scores(bundle: str) -> dict[str, object]:
    names = [*(f"audio/{name}" for name in GRUNTS), "wideband.flac"]
    classifier = Classifier(bundle)
    return {name: [row.scores for row in classifier.classify(name).segments] for name in names}


def main(out: Path) -> None:
    HOME.mkdir(parents=True)
    try:
        os.chdir(HOME)
        write_audio()
        make_crnn()
        expected = {"modified_s": MODIFIED_S, "project": make_project(), "store": make_store()}
        expected |= {bundle: scores(bundle) for bundle in ("crnn", "detector")}
        for name in "audio", "crnn", "detector", "project", "store":
            shutil.copytree(name, out / name, ignore=shutil.ignore_patterns(".lock"))
        shutil.copy("wideband.flac", out)
        (out / "expected.json").write_text(json.dumps(expected) + "\n")
    finally:
        shutil.rmtree(HOME)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
