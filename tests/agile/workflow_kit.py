"""Simulated recordings, projects, stores and servers for the workflow's tests."""

import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import httpx
import numpy as np
import soundfile
import uvicorn
from scipy.signal import lfilter
from typer.testing import CliRunner

from otolith.cli import app
from otolith.ingest.store import Store
from otolith_training.agile.page.server import Workspace, create_app
from otolith_training.agile.project import Project
from otolith_training.agile.project_desk import ProjectDesk
from otolith_training.agile.schemas import Marking, Wanted
from runtime.kit import encode, scene, tone_bundle

RATE = 4000
WINDOW_S = 3
FITTING = ["--band", 50, 1000, "--window-s", WINDOW_S]
OTOLITH = [sys.executable, "-m", "otolith"]


def grunt(rng):
    """A falling call with harmonics."""
    t = np.arange(round(rng.uniform(0.5, 0.9) * RATE)) / RATE
    phase = 2 * np.pi * rng.uniform(190, 240) * (t - 0.12 * t**2)
    return np.hanning(len(t)) * sum(np.sin(harmonic * phase) / harmonic for harmonic in (1, 2, 3))


def knocks(rng):
    t = np.arange(round(RATE / rng.uniform(7, 12))) / RATE
    return np.tile(2 * np.exp(-90 * t) * np.sin(2 * np.pi * rng.uniform(300, 600) * t), rng.integers(5, 12))


def write_recording(path, windows=40, seed=0, faintest=0.012):
    """Returns the names of the sounds in each window."""
    rng = np.random.default_rng(seed)
    samples = lfilter([1], [1, -0.6], 0.005 * rng.standard_normal(windows * WINDOW_S * RATE))
    truth = [set() for _ in range(windows)]
    for window, names in enumerate(truth):
        for sound in grunt, knocks:
            if rng.random() < 0.25:
                call = sound(rng) * faintest * (0.05 / faintest) ** rng.random()
                start = (window * WINDOW_S * RATE) + rng.integers(WINDOW_S * RATE - len(call))
                samples[start : start + len(call)] += call
                names.add(sound.__name__)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE, "PCM_16")
    return truth


def write_example(path, sound=grunt):
    rng = np.random.default_rng(99)
    call = np.pad(0.05 * sound(rng), RATE // 2)
    soundfile.write(path, call + lfilter([1], [1, -0.6], 0.005 * rng.standard_normal(len(call))), RATE)
    return path


def otolith(*arguments):
    """Runs a command in this process. An OtolithError is raised as it is."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


class Site:
    """A folder of recordings whose truth is known, and a project beside it."""

    def __init__(self, folder, names=("a.wav", "b.flac", "deep/a.wav"), **options):
        self.folder, self.audio, self.project = folder, folder / "audio", folder / "project"
        self.truth = {
            name: write_recording(self.audio / name, seed=seed, **options) for seed, name in enumerate(names)
        }
        self.example = write_example(folder / "grunt.wav")

    def arguments(self, *more):
        return list(map(str, ["agile", "start", self.audio, "--project", self.project, *more]))

    def start(self, *more, name="grunt"):
        return self.update("--example", self.example, "--name", name, *FITTING, *more)

    def update(self, *more):
        return otolith(*self.arguments("--jobs", 1, *more))

    def desk(self, name="grunt"):
        return ProjectDesk(Project(self.project), name)

    def workspace(self):
        project = Project(self.project)
        return Workspace("project", project.sound_names(), partial(ProjectDesk, project))

    def answer(self, recording, start_s, sound="grunt"):
        return "target" if sound in self.truth[recording][round(start_s / WINDOW_S)] else "other"

    def label(self, desk, **wanted):
        """Label one batch truthfully."""
        windows = desk.choose(Wanted(**wanted))
        for tile in desk.tiles(windows):
            answer = self.answer(tile.recording, tile.start_s, desk.name)
            desk.mark(Marking(windows=[tile.window], answer=answer, review=wanted["source"] == "review"))
        return windows

    def taught(self, name="grunt"):
        desk = self.desk(name)
        self.label(desk, source="similar", count=12)
        self.label(desk, source="default", count=16, train={})
        self.label(desk, source="default", count=12, train={})
        return desk


@contextmanager
def page_server(workspace):
    """The page's address, on a server in this process."""
    server = uvicorn.Server(uvicorn.Config(create_app(workspace), lifespan="off", log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            while not server.started:
                time.sleep(0.01)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def page_process(*arguments, cwd=None):
    """A command that serves the page, with its address. It ends by SIGKILL."""
    command = [*OTOLITH, *map(str, arguments), "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def api(url, sound=0):
    """A client for one sound of the page at an address."""
    run = httpx.get(f"{url}api/session", trust_env=False).json()["run"]
    return httpx.Client(base_url=f"{url}api/{run}/{sound}", trust_env=False, timeout=120)


def tone_store(folder, scripts):
    """A store of the `tones` model, with a recording on each day of May 2024 for each script of `scene`."""
    for day, script in enumerate(scripts, 1):
        path = folder / "mooring" / f"202405{day:02}T235955Z.wav"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encode(scene(script, seed=day)))
    model = tone_bundle(folder / "tones").path
    assert (
        otolith(
            "ingest", folder / "mooring", "--out", folder / "store", "--model", model, "--jobs", 1
        ).exit_code
        == 0
    )
    return Store(folder / "store")
