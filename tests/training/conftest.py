import numpy as np
import pytest
import soundfile

from otolith_training.data.table import read_table

RATE = 48_000


@pytest.fixture(scope="session")
def beeps(tmp_path_factory):
    """Six recordings of noise, in which some 3 s segments hold a low beep, a high beep, or both."""
    folder = tmp_path_factory.mktemp("beeps")
    rng, time_s = np.random.default_rng(0), np.arange(RATE) / RATE
    lines = ["file,start_s,end_s,group,low,high"]
    for site in range(6):
        segments = rng.normal(0, 0.002, (8, 3 * RATE))
        for index, segment in enumerate(segments):
            present = index % 2, index // 2 % 2
            for hz in np.array([900, 9000])[np.array(present, bool)]:
                start = rng.integers(2 * RATE)
                segment[start : start + RATE] += 0.05 * np.hanning(RATE) * np.sin(2 * np.pi * hz * time_s)
            lines.append(f"site{site}.wav,{3 * index},{3 * index + 3},site{site},{present[0]},{present[1]}")
        soundfile.write(folder / f"site{site}.wav", segments.ravel(), RATE)
    (folder / "segments.csv").write_text("\n".join(lines))
    return read_table(folder / "segments.csv")


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")
