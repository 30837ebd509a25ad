"""Delphinid whistles, echolocation clicks, burst pulses and buzzes."""

import numpy as np
from numpy.random import Generator

from otolith_training.data.simulation import synthesis as s


def whistles(rng: Generator) -> np.ndarray:
    """From one animal to a school. Most whistle at 5-20 kHz; pilot and false killer whales go lower."""
    sound = s.silence()
    centre_hz = s.log_uniform(rng, 3000, 7000) if rng.random() < 0.25 else rng.uniform(7000, 17_000)
    typical_s = s.log_uniform(rng, 0.17, 1.3)
    for number in range(rng.choice([1, 1, 1, 2, 2, 3, 4, 6, 10, 18])):
        duration_s = typical_s * s.log_uniform(rng, 0.6, 1.6)
        n = s.n_samples(duration_s)
        hz = np.clip(centre_hz * 2 ** (rng.normal(0, 0.2) + _contour_octaves(rng, n)), 2200, 30_000)
        harmonics_db = s.harmonic_levels(
            rng, int(rng.integers(1, 6)), db_per_octave=-rng.uniform(6, 30), spread_db=3
        )
        fading_db = rng.uniform(1, 7) * s.wander(rng, n, per_s=s.log_uniform(rng, 3, 40))
        whistle = s.tone(hz, harmonics_db) * s.taper(n, rng.uniform(0.03, 0.4))
        level_db = -rng.uniform(0, 15) if number else 0
        s.place(sound, whistle * s.amplitude(level_db + fading_db), s.onset_s(rng, duration_s))
    return s.propagate(rng, sound, decay_s=(0.04, 1.8), diffuse_db=(-25, 6))


def _contour_octaves(rng: Generator, n: int) -> np.ndarray:
    span = s.log_uniform(rng, 0.2, 1.3) * min(1, 0.4 + n / s.RATE)
    match rng.choice(["sweep", "arch", "loops", "free"], p=[0.33, 0.22, 0.15, 0.3]):
        case "sweep":
            knots = np.cumsum(rng.exponential(size=rng.integers(3, 6)) ** 1.5) * rng.choice([-1, 1])
        case "arch":
            knots = np.array([rng.uniform(0, 0.6), *rng.uniform(0.7, 1, 2), rng.uniform(0, 0.6)])
            knots *= rng.choice([-1, 1])
        case "loops":
            count = rng.integers(4, 7 + int(8 * n / s.RATE))
            knots = np.arange(count) % 2 + np.cumsum(rng.normal(0, 0.25, count))
        case _:
            knots = rng.normal(size=rng.integers(3, 8))
    contour = s.curve(span * (knots - knots.mean()) / np.ptp(knots), n)
    if rng.random() < 0.12:
        contour[rng.integers(n) :] += rng.normal(0, 0.15)
    return contour + s.log_uniform(rng, 0.002, 0.025) * s.wander(rng, n, per_s=25)


def clicks(rng: Generator) -> np.ndarray:
    """Trains whose rate drifts, and whose level swings as the beam sweeps past the hydrophone."""
    sound = s.silence()
    peak_hz = s.log_uniform(rng, 9000, 55_000)
    skirt = s.log_uniform(rng, 3, 24)
    for number in range(rng.choice([1, 1, 1, 1, 2, 2, 3, 5])):
        interval_s = s.log_uniform(rng, 0.02, 0.25)
        duration_s = min(max(s.log_uniform(rng, 0.5, 8), 8 * interval_s), s.END_S)
        n = s.n_samples(duration_s)
        times_s = s.pulse_times_s(np.exp(rng.uniform(0.02, 0.28) * s.wander(rng, n, per_s=1.2)) / interval_s)
        count = len(times_s)
        times_s += rng.normal(0, rng.uniform(0, 0.04) * interval_s, count)
        beam_db = s.curve(rng.normal(0, rng.uniform(1.5, 7), 3 + int(2 * duration_s)), count)
        gains = s.amplitude(beam_db + rng.normal(0, rng.uniform(0.5, 3), count))
        start_s = rng.uniform(min(0.8, s.END_S - duration_s), max(s.END_S - 0.8 * duration_s, 0.8))
        spectrum_db = s.hump_db(peak_hz * 2 ** rng.normal(0, 0.25), below=skirt, above=10)
        train = s.filtered(
            s.impulses(start_s + times_s, gains), spectrum_db + s.ripple_db(rng, 2, per_octave=4)
        )
        sound += s.unit(train) * s.amplitude(-rng.uniform(0, 14) if number else 0)
    return s.propagate(rng, sound, decay_s=(0.003, 0.12), diffuse_db=(-20, 2))


def burst_pulses(rng: Generator) -> np.ndarray:
    """Clicks too fast to count: squawks, whose rate shows as harmonics, and accelerating buzzes."""
    sound = s.silence()
    typical_hz = s.log_uniform(rng, 160, 1400)
    for _ in range(rng.choice([1, 1, 2, 2, 3, 5])):
        if rng.random() < 0.25:
            n = s.n_samples(rng.uniform(0.4, 1.6))
            rate_hz = s.curve(np.array([rng.uniform(40, 100), *np.sort(rng.uniform(150, 500, 2))]), n)
        else:
            n = s.n_samples(s.log_uniform(rng, 0.08, 1.0))
            swing = rng.normal(0, rng.uniform(0.04, 0.3), rng.integers(3, 6))
            rate_hz = typical_hz * np.exp(rng.normal(0, 0.25) + s.curve(swing, n))
        times_s = s.pulse_times_s(rate_hz)
        gains = s.taper(len(times_s) + 2, rng.uniform(0.05, 0.4))[1:-1] * s.amplitude(rng.normal(0, 4))
        jitter_s = rng.normal(0, s.log_uniform(rng, 1e-6, 1e-4), len(times_s))
        sound += s.impulses(s.onset_s(rng, n / s.RATE) + times_s + jitter_s, gains)
    peak_hz = s.log_uniform(rng, 4000, 45_000)
    spectrum_db = s.hump_db(peak_hz, below=rng.uniform(7, 24), above=rng.uniform(3, 18))
    sound = s.filtered(sound, spectrum_db + s.ripple_db(rng, 3, per_octave=3))
    return s.propagate(rng, sound, decay_s=(0.01, 0.5), diffuse_db=(-25, 0))
