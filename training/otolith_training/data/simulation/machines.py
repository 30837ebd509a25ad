"""Vessels and active sonar."""

import numpy as np
from numpy.random import Generator

from otolith_training.data.simulation import synthesis as s


def vessel(rng: Generator) -> np.ndarray:
    """Cavitation noise that beats at shaft and blade rate, and engine lines, through a changing channel."""
    small = rng.random() < 0.45
    peak_hz = s.log_uniform(rng, 150, 1800) if small else s.log_uniform(rng, 40, 500)
    spectrum_db = s.hump_db(peak_hz, below=rng.uniform(1, 9), above=rng.uniform(4, 10))
    spectrum_db -= s.HZ / 1000 * s.log_uniform(rng, 0.02, 1.5)  # absorption on the way

    shaft_hz = rng.uniform(8, 45) if small else rng.uniform(1.2, 7)
    turns = shaft_hz * s.TIME_S + 0.05 * s.wander(rng, s.LENGTH, per_s=2)
    blades = int(rng.integers(3, 6))
    beat = sum(
        rng.uniform(0.2, 1) * np.cos(2 * np.pi * (multiple * turns + rng.random()))
        for multiple in (1, 2, blades)
    )
    surge = s.log_uniform(rng, 0.02, 0.4) * s.wander(rng, s.LENGTH, per_s=s.log_uniform(rng, 1, 25))
    cavitation = s.noise(rng, spectrum_db) * np.exp(s.log_uniform(rng, 0.02, 0.7) * beat + surge)

    if rng.random() < 0.35:  # sheets of bubbles collapse once a turn or once a blade, and are heard far up
        phase = turns * rng.choice([1, blades]) % 1
        bursts = np.exp(-np.square((phase - 0.5) / rng.uniform(0.06, 0.22)))
        bursts *= s.amplitude(rng.uniform(1, 6) * s.wander(rng, s.LENGTH, per_s=10))
        crackle_db = s.hump_db(
            s.log_uniform(rng, 500, 12_000), below=rng.uniform(0, 6), above=rng.uniform(2, 9)
        )
        cavitation = s.unit(cavitation) + s.noise(rng, crackle_db) * bursts * s.amplitude(rng.uniform(-28, 0))

    firing_hz = s.log_uniform(rng, 25, 160) if small else s.log_uniform(rng, 8, 70)
    drift = 1 + s.log_uniform(rng, 3e-4, 0.015) * s.wander(rng, s.LENGTH, per_s=1)
    engine = s.filtered(s.impulses(s.pulse_times_s(firing_hz * drift), 1), spectrum_db - 3 * s.OCTAVES)
    sound = s.unit(cavitation) + s.unit(engine) * s.amplitude(rng.uniform(-15, 6))
    for _ in range(rng.integers(0, 7)):  # gears, generators and singing propellers
        line = s.tone(s.log_uniform(rng, 60, 3000 if small else 1200) * drift, np.zeros(1))
        sound += line * s.amplitude(rng.uniform(-22, 0))

    # A moving point source interferes with its own echoes; wind and rain, which come from all over, do not.
    before, after = (s.filtered(sound, _interference_db(rng)) for _ in range(2))
    share = s.TIME_S / s.END_S * s.log_uniform(rng, 0.05, 1)
    return s.unit(before) * (1 - share) + s.unit(after) * share


def _interference_db(rng: Generator) -> np.ndarray:
    pressure = np.ones(len(s.HZ), np.float32)
    for _ in range(rng.integers(2, 6)):
        pressure += rng.uniform(-0.45, 0.45) * np.cos(2 * np.pi * s.log_uniform(rng, 3e-4, 0.012) * s.HZ)
    return 10 * np.log10(pressure**2 + 0.1) + s.ripple_db(
        rng, rng.uniform(1, 4), per_octave=rng.uniform(2, 9)
    )


def echosounder(rng: Generator) -> np.ndarray:
    """Pings of milliseconds, whose sharp edges splatter across the band, and their bottom echoes."""
    hz = rng.choice(
        [12_000, 18_000, 38_000, s.log_uniform(rng, 7000, 42_000)], p=[0.25, 0.2, 0.2, 0.35]
    ) * rng.uniform(0.98, 1.02)
    n = s.n_samples(s.log_uniform(rng, 5e-4, 0.06))
    sweep = rng.uniform(-0.15, 0.15) if rng.random() < 0.25 else 0
    ping = s.tone(hz * np.linspace(1 - sweep, 1 + sweep, n), np.zeros(1))
    ping *= s.taper(n, s.log_uniform(rng, 0.002, 0.2))
    if rng.random() < 0.45:  # the transmitter's switch-on transient, or an overloaded recorder
        crack = s.white(rng, min(n, 100))
        ping[: len(crack)] += (
            crack * np.linalg.norm(ping) / np.linalg.norm(crack) * s.amplitude(rng.uniform(-35, 0))
        )
    sound = _repeated(rng, ping, s.log_uniform(rng, 0.4, 8))
    trip, loss_db = s.n_samples(s.log_uniform(rng, 0.04, 0.7)), rng.uniform(6, 30)
    direct = sound.copy()
    for bounce in range(1, 5):  # between the bottom and the surface
        sound[bounce * trip :] += direct[: -bounce * trip] * s.amplitude(-bounce * loss_db)
    return s.propagate(rng, sound, decay_s=(0.08, 2), diffuse_db=(-28, 8))


def pinger(rng: Generator) -> np.ndarray:
    """Net pingers, seal scarers, beacons and acoustic releases: flat tones, alone or hopping in a code."""
    hz = s.log_uniform(rng, 3000, 16_000) if rng.random() < 0.8 else rng.uniform(16_000, 40_000)
    hops = int(rng.integers(3, 25)) if rng.random() < 0.35 else 1
    n = s.n_samples(s.log_uniform(rng, 0.008, 0.1) if hops > 1 else s.log_uniform(rng, 0.04, 1.4))
    harmonics_db = s.harmonic_levels(rng, int(rng.integers(1, 4)), db_per_octave=-22, spread_db=4)
    spread, gap = rng.choice([0, 0.03, 0.12]), np.zeros(int(n * rng.uniform(0, 2)), np.float32)
    envelope = s.taper(n, s.log_uniform(rng, 0.004, 0.15))
    tones = [s.tone(np.full(n, hz * (1 + spread * rng.integers(-2, 3))), harmonics_db) for _ in range(hops)]
    code = np.concatenate([part for tone in tones for part in (gap, tone * envelope)][1:])
    sound = _repeated(rng, code, len(code) / s.RATE + s.log_uniform(rng, 0.3, 8))
    return s.propagate(rng, sound, decay_s=(0.08, 2.5), diffuse_db=(-15, 12))


def naval_sonar(rng: Generator) -> np.ndarray:
    """Runs of steady tones and straight or hyperbolic sweeps, with long reverberation; sub-bottom chirps."""
    if rng.random() < 0.2:
        n = s.n_samples(s.log_uniform(rng, 0.02, 0.2))
        chirp = s.tone(np.linspace(rng.uniform(1500, 3500), rng.uniform(4500, 9000), n), np.zeros(1))
        sound = _repeated(rng, chirp * s.taper(n, 0.1), s.log_uniform(rng, 0.4, 5))
        return s.propagate(rng, sound, decay_s=(0.2, 2), diffuse_db=(-10, 10))
    hz = s.log_uniform(rng, 1700, 8500)
    harmonics_db = s.harmonic_levels(rng, int(rng.integers(1, 4)), db_per_octave=-35, spread_db=4)
    pieces = []
    for _ in range(rng.integers(1, 5)):
        n = s.n_samples(s.log_uniform(rng, 0.2, 2))
        ratio = 1 if rng.random() < 0.45 else 1 + s.log_uniform(rng, 0.02, 0.25) * rng.choice([-1, 1, 1])
        power = rng.choice([1, -1])
        contour = np.linspace(hz**power, (hz * ratio) ** power, n) ** power
        pieces.append(s.tone(contour, harmonics_db) * s.taper(n, s.log_uniform(rng, 0.01, 0.15)))
        pieces.append(np.zeros(s.n_samples(s.log_uniform(rng, 0.005, 0.3)), np.float32))
        hz *= 1 + rng.normal(0.03, 0.07)
    ping, sound = np.concatenate(pieces[:-1]), s.silence()
    s.place(sound, ping, s.onset_s(rng, len(ping) / s.RATE))
    sound = s.unit(s.propagate(rng, sound, decay_s=(0.5, 6), diffuse_db=(-8, 15)))
    if rng.random() < 0.4:  # the sea still rings from the ping before
        skirt = s.log_uniform(rng, 600, 8000)
        ringing = s.noise(rng, s.hump_db(hz, below=skirt, above=skirt) + 0.39 * skirt)
        sound += ringing * s.amplitude(rng.uniform(-18, 12) - rng.uniform(1, 7) * s.TIME_S)
    return sound


def _repeated(rng: Generator, ping: np.ndarray, interval_s: float) -> np.ndarray:
    sound = s.silence()
    start_s = s.onset_s(rng, len(ping) / s.RATE)
    for at_s in np.arange(start_s % interval_s, s.END_S, interval_s):
        s.place(sound, ping * s.amplitude(rng.normal(0, 2)), at_s)
    return sound
