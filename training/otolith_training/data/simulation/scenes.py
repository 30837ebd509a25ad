"""Whole scenes as audio, and folders of them with a segment table."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from otolith.frontends import LevelFreePcen
from otolith_training.data.segments import SegmentTable
from otolith_training.data.simulation.sources import AMBIENT, CLASSES, draw_sources
from otolith_training.data.simulation.synthesis import RATE, SCENE_S, amplitude

MEL = LevelFreePcen().mel


def simulate_scene(seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Three seconds at 96 kHz, and the label vector. A scene depends on nothing but the two arguments."""
    rng = np.random.default_rng([seed, number])
    samples = AMBIENT.render(rng)
    mixture = MEL.power(samples)
    labels = np.zeros(len(CLASSES), np.float32)
    for source in draw_sources(rng):
        sound = source.render(rng)
        power = MEL.power(sound)
        gain = source.draw_snr(rng) / source.prominence(power, mixture)
        samples += gain**0.5 * sound
        mixture += gain * power
        if source.label:
            labels[CLASSES.index(source.label)] = 1
    return samples * amplitude(rng.uniform(-24, -2)) / np.abs(samples).max(), labels


def write_scenes(folder: Path, numbers: Iterable[int], *, seed: int) -> SegmentTable:
    """Write the scenes as 24-bit WAV, in which no faint sound drowns. Each is a group of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    files, labels = [], []
    for number in numbers:
        samples, vector = simulate_scene(seed, number)
        files.append(folder.resolve() / f"scene_{number:05d}.wav")
        labels.append(vector)
        soundfile.write(files[-1], samples, RATE, "PCM_24")
    return SegmentTable(
        files=np.array(files),
        start_s=np.zeros(len(files)),
        end_s=np.full(len(files), SCENE_S),
        channels=np.ones(len(files), int),
        groups=np.array([file.stem for file in files]),
        labels=np.array(labels),
        classes=CLASSES,
    )
