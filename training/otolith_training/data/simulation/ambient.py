"""The sea's background: wind, waves, rain, flow noise and the recorder's own hiss."""

import numpy as np
from numpy.random import Generator

from otolith_training.data.simulation import synthesis as s


def ambient(rng: Generator) -> np.ndarray:
    wind_db = s.hump_db(s.log_uniform(rng, 200, 900), below=rng.uniform(-1.5, 3), above=rng.uniform(2, 6.5))
    wind_db += s.ripple_db(rng, rng.uniform(0.3, 2), per_octave=1)
    gusts = np.exp(s.log_uniform(rng, 0.01, 0.35) * s.wander(rng, s.LENGTH, per_s=s.log_uniform(rng, 0.5, 4)))
    sound = s.noise(rng, wind_db) * gusts
    if rng.random() < 0.3:
        sound += _rain(rng) * s.amplitude(rng.uniform(-12, 10))
    if rng.random() < 0.65:  # current over the hydrophone, and shipping too distant to count
        flow = s.noise(rng, s.hump_db(s.log_uniform(rng, 8, 60), below=6, above=rng.uniform(8, 20)))
        swell = np.exp(rng.uniform(0, 0.7) * s.wander(rng, s.LENGTH, per_s=3))
        sound += flow * swell * s.amplitude(rng.uniform(-15, 22))
    return sound + s.white(rng) * s.amplitude(rng.uniform(-35, 3))


def _rain(rng: Generator) -> np.ndarray:
    """Drizzle's bubbles ring near 14 kHz; heavy rain is loud from 1 kHz up."""
    if rng.random() < 0.5:
        spectrum_db = s.hump_db(rng.uniform(13_000, 16_000), below=rng.uniform(10, 30), above=9)
    else:
        spectrum_db = s.hump_db(
            s.log_uniform(rng, 1000, 6000), below=rng.uniform(2, 8), above=rng.uniform(2, 7)
        )
    count = int(s.log_uniform(rng, 2000, 60_000))
    drops = s.impulses(rng.uniform(0, s.END_S, count), rng.laplace(size=count))
    return s.unit(s.filtered(drops, spectrum_db))
