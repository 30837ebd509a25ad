"""How a model's labels on real audio change with the recorder, and what it finds in audio that it never saw.

python benchmarks/robustness.py [--model soundscape] [--data ../shared/data]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from otolith import Classifier
from otolith.audio import find_recordings
from otolith_training.data.table import read_table

Change = Callable[[np.ndarray, int], tuple[np.ndarray, int]]


def gain(db: float, bits: int | None = None) -> Change:
    def change(samples: np.ndarray, rate: int) -> tuple[np.ndarray, int]:
        scaled = samples * 10 ** (db / 20)
        return (np.round(scaled * 2 ** (bits - 1)) / 2 ** (bits - 1) if bits else scaled), rate

    return change


def resampled(new_rate: int) -> Change:
    return lambda samples, rate: (soxr.resample(samples, rate, new_rate), new_rate)


CHANGES: dict[str, Change] = {
    "-30 dB, float": gain(-30),
    "+20 dB, float": gain(20),
    "-30 dB, rounded to 24 bits": gain(-30, 24),
    "-30 dB, rounded to 16 bits": gain(-30, 16),
    "DC offset of 0.2": lambda samples, rate: (samples + 0.2, rate),
    **{f"Resampled to {khz} kHz": resampled(1000 * khz) for khz in (32, 96, 384)},
}


def labels(model: Classifier, samples: np.ndarray, rate: int) -> np.ndarray:
    rows = model.classify(samples, sample_rate=rate).segments
    return np.array([[label == 1 for label in row.labels] for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="soundscape")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    model = Classifier(arguments.model)

    same: dict[str, list[bool]] = {name: [] for name in CHANGES}
    for file in sorted(set(read_table(arguments.data / "soundscapes" / "segments.csv").files)):
        samples, rate = soundfile.read(file, frames=60 * soundfile.info(file).samplerate, always_2d=True)
        before = labels(model, samples[:, 0], rate)
        for name, change in CHANGES.items():
            after = labels(model, *change(samples[:, 0], rate))
            same[name] += [(old == new).all() for old, new in zip(before, after, strict=False)]
    print("| Change | Segments | Label vectors unchanged |\n| --- | --- | --- |")
    for name, results in same.items():
        print(f"| {name} | {len(results)} | {np.mean(results):.1%} |")

    print(f"\n| Unseen recordings | Segments | {' | '.join(model.card.classes)} |")
    for folder in ("fish", "upcalls"):
        recordings = find_recordings(arguments.data / folder)
        found = np.array([row.labels for file in recordings for row in model.stream(file)], float)
        shares = ["no score" if np.isnan(share) else f"{share:.1%}" for share in found.mean(axis=0)]
        print(f"| {folder} | {len(found)} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
