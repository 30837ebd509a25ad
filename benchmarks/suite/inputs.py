"""The settings of a run, and the simulated recordings and tables that its rows share."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile
import soxr

from http_harness import OTOLITH
from suite.measure import Repeats

WINDOW_S = 3


@dataclass(frozen=True)
class Sizes:
    seconds: int = 1200
    scenes: int = 60
    short_files: int = 300
    days: int = 14
    windows: int = 100_000
    peer_segments: int = 30
    slow_peer_segments: int = 4
    largest_batch: int = 32


SMOKE = Sizes(12, 24, 3, 1, 2000, 4, 1, 2)


@dataclass(frozen=True)
class Audio:
    seconds: int
    rate: int = 96_000
    bits: int = 16
    channels: int = 1
    container: str = "wav"

    def __str__(self) -> str:
        length = f"{self.seconds} s" if self.seconds % 60 else f"{self.seconds // 60} min"
        layout = " stereo" if self.channels == 2 else ""
        return f"{length}, {self.rate // 1000} kHz {self.bits}-bit{layout} {self.container.upper()}"

    def windows(self, hop_s: float = WINDOW_S) -> int:
        """The whole windows in one channel."""
        return 1 + (self.seconds - WINDOW_S) * self.rate // round(hop_s * self.rate)


@dataclass(frozen=True)
class Bench:
    inputs: Path
    """For what does not change with the product's code, and so may be kept between runs."""
    scratch: Path
    seed: int
    sizes: Sizes
    repeats: Repeats
    bundle: Path | None = None

    def kept(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` fills once. One that an interrupted run left is made again."""
        folder = self.inputs / f"seed-{self.seed}" / name
        done = folder.with_name(f"{name}.done")
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            done.touch()
        return folder

    def scene_table(self) -> Path:
        def simulate(folder: Path) -> None:
            otolith("simulate", "--out", folder, "--segments", self.sizes.scenes, "--seed", self.seed)

        return self.kept(f"scenes-{self.sizes.scenes}", simulate) / "segments.csv"

    def scenes(self) -> list[Path]:
        return sorted(self.scene_table().with_name("audio").iterdir())

    def recording(self, audio: Audio) -> Path:
        """Scenes in a random order, alone in a folder."""
        name = f"20240101T000000Z.{audio.container}"

        def write(folder: Path) -> None:
            rng = np.random.default_rng(self.seed)
            order = rng.integers(self.sizes.scenes, size=(-(-audio.seconds // WINDOW_S), audio.channels))
            paths = self.scenes()
            scenes = {
                n: soxr.resample(*soundfile.read(paths[n], dtype="float32"), audio.rate)
                for n in set(order.flat)
            }
            with soundfile.SoundFile(
                folder / name, "w", audio.rate, audio.channels, f"PCM_{audio.bits}"
            ) as file:
                for numbers in order:
                    block = np.column_stack([scenes[n] for n in numbers])
                    file.write(block[: audio.seconds * audio.rate - file.frames])

        key = "-".join(map(str, [*vars(audio).values(), self.sizes.scenes]))
        return self.kept(f"recording-{key}", write) / name

    def archive(self, audio: Audio, files: int) -> Path:
        recording = self.recording(audio)
        return self.kept(
            f"{files}-of-{recording.parent.name}", lambda folder: link_hourly(recording, folder, files)
        )


def link_hourly(recording: Path, folder: Path, files: int) -> None:
    """Hard links stay in the page cache, which leaves the disk's speed out."""
    for hour in range(files):
        start = datetime(2024, 1, 1) + timedelta(hours=hour)
        (folder / f"{start:%Y%m%dT%H%M%SZ}{recording.suffix}").hardlink_to(recording)


def otolith(*arguments: object) -> None:
    """Run a command that makes an input."""
    done = subprocess.run([*OTOLITH, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"otolith {arguments[0]} failed:\n{done.stderr}")
