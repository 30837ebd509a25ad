"""The catalogue of simulated sounds: the class of each, how often it occurs and how loud it is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from otolith.frontends.mel import band_medians
from otolith_training.data.simulation import ambient, confusers, dolphins, machines
from otolith_training.data.simulation.synthesis import LEAD_IN_S, n_samples, unit

# The paper's classes, each with the least bandwidth at which its absence means anything.
MIN_BANDWIDTH_HZ = {
    "clicks": 12_000.0,
    "tonal": 8000.0,
    "burst_pulses": 8000.0,
    "vessel": 1000.0,
    "sonar": 4000.0,
}
CLASSES = list(MIN_BANDWIDTH_HZ)


@dataclass(frozen=True)
class Source:
    synthesise: Callable[[Generator], np.ndarray]
    label: str | None
    chance: float
    """The probability that a scene holds this sound."""
    snr_db: tuple[float, float]
    cover: float
    """The SNR is the mean over this share of a spectrogram's cells: those where the sound stands out most."""

    @property
    def name(self) -> str:
        return self.synthesise.__name__

    def render(self, rng: Generator) -> np.ndarray:
        """Three seconds of the sound alone, at an RMS of 1."""
        return unit(self.synthesise(rng)[n_samples(LEAD_IN_S) :]).astype(np.float32)

    def prominence(self, power: np.ndarray, background: np.ndarray) -> float:
        """The sound's SNR, as a ratio, from its own mel power and that of what it is heard against."""
        ratios = (power / (np.maximum(background, band_medians(background)) + 1e-30)).ravel()
        count = max(1, round(self.cover * ratios.size))
        return float(np.partition(ratios, -count)[-count:].mean(dtype=np.float64))

    def draw_snr(self, rng: Generator) -> float:
        """Faint sounds are drawn more often than loud ones, as at sea."""
        low, high = self.snr_db
        return float(10 ** ((low + (high - low) * rng.beta(1, 2.2)) / 10))


AMBIENT = Source(ambient.ambient, None, 1.0, (0, 0), 1.0)

# In the order of mixing. Each is set against all before it, so steady maskers come first.
SOURCES = [
    Source(machines.vessel, "vessel", 0.24, (11, 42), 0.3),
    Source(confusers.fish_hum, None, 0.1, (5, 50), 0.02),
    Source(confusers.snapping_shrimp, None, 0.4, (5, 45), 0.01),
    Source(confusers.splashes, None, 0.1, (3, 35), 0.02),
    Source(confusers.electrical, None, 0.12, (3, 30), 0.008),
    Source(confusers.fish, None, 0.18, (5, 55), 0.005),
    Source(confusers.baleen_whale, None, 0.2, (8, 60), 0.003),
    Source(confusers.seal, None, 0.05, (8, 50), 0.003),
    Source(confusers.sperm_whale, None, 0.07, (5, 50), 0.003),
    Source(confusers.knocks, None, 0.13, (5, 70), 0.003),
    Source(machines.naval_sonar, "sonar", 0.08, (9, 65), 0.001),
    Source(machines.pinger, "sonar", 0.07, (9, 60), 0.0005),
    Source(machines.echosounder, "sonar", 0.1, (11, 90), 0.0003),
    Source(dolphins.burst_pulses, "burst_pulses", 0.14, (5, 48), 0.003),
    Source(dolphins.clicks, "clicks", 0.25, (3, 42), 0.005),
    Source(dolphins.whistles, "tonal", 0.26, (5, 62), 0.0008),
]


def draw_sources(rng: Generator, *, confuser_share: float = 1.0) -> Iterator[Source]:
    """The sounds of one scene."""
    # Dolphins make their three sounds together more often than chance would have it.
    school = 2.2 if rng.random() < 1 / 3 else 0.4
    shares = {None: confuser_share, "clicks": school, "tonal": school, "burst_pulses": school}
    for source, draw in zip(SOURCES, rng.random(len(SOURCES)), strict=True):
        if draw < source.chance * shares.get(source.label, 1):
            yield source
