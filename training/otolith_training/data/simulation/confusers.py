"""Sounds that belong to no class but resemble one."""

import numpy as np
from numpy.random import Generator

from otolith_training.data.simulation import synthesis as s


def snapping_shrimp(rng: Generator) -> np.ndarray:
    """As brief as dolphin clicks, but at random times and levels, and with energy down to 2 kHz."""
    sound = s.silence()
    rate_hz, peak_hz = s.log_uniform(rng, 1, 500), s.log_uniform(rng, 2500, 12_000)
    spread_db = rng.uniform(5, 10)
    for _ in range(4):
        count = 1 + rng.poisson(rate_hz * s.END_S / 4)
        snaps = s.impulses(rng.uniform(0.9, s.END_S, count), s.amplitude(rng.normal(0, spread_db, count)))
        spectrum_db = s.hump_db(
            peak_hz * 2 ** rng.normal(0, 0.5), below=rng.uniform(5, 18), above=rng.uniform(0, 7)
        )
        sound += s.filtered(snaps, spectrum_db + s.ripple_db(rng, 2.5, per_octave=2))
    return s.propagate(rng, sound, decay_s=(0.003, 0.1), diffuse_db=(-15, 3))


def fish(rng: Generator) -> np.ndarray:
    """Knocks, grunts and drumming: pulses of a swim bladder, from one fish or a chorus."""
    sound = s.silence()
    rate_hz = s.log_uniform(rng, 4, 250)
    duration_s = min(s.log_uniform(rng, 4, 150) / rate_hz, 3)
    for _ in range(rng.choice([1, 2, 3, 6, 15, 40])):
        n = s.n_samples(duration_s * rng.uniform(0.6, 1.3))
        times_s = s.pulse_times_s(rate_hz * np.exp(rng.normal(0, 0.12) + 0.08 * s.wander(rng, n, per_s=2)))
        gains = s.taper(len(times_s) + 2, 0.3)[1:-1] * s.amplitude(rng.normal(0, 6))
        sound += s.impulses(s.onset_s(rng, n / s.RATE) + times_s, gains)
    spectrum_db = s.hump_db(s.log_uniform(rng, 70, 1800), below=rng.uniform(8, 25), above=rng.uniform(12, 36))
    sound = s.filtered(sound, spectrum_db + s.ripple_db(rng, 2.5, per_octave=3))
    return s.propagate(rng, sound, decay_s=(0.02, 0.5), diffuse_db=(-15, 5))


def fish_hum(rng: Generator) -> np.ndarray:
    """Midshipman and toadfish hold a low note with a few harmonics; distant choruses blur to a hump."""
    if rng.random() < 0.45:
        chorus_db = s.hump_db(
            s.log_uniform(rng, 150, 2500), below=rng.uniform(15, 45), above=rng.uniform(18, 40)
        )
        swell = np.exp(rng.uniform(0, 0.5) * s.wander(rng, s.LENGTH, per_s=6))
        return s.noise(rng, chorus_db + s.ripple_db(rng, rng.uniform(0, 4), per_octave=3)) * swell
    sound, hz = s.silence(), s.log_uniform(rng, 75, 280)
    for _ in range(rng.integers(1, 5)):
        drift = rng.normal(1, 0.02) + 0.004 * s.wander(rng, s.LENGTH, per_s=2)
        levels_db = s.harmonic_levels(rng, int(rng.integers(2, 8)), db_per_octave=-9, spread_db=5)
        sound += s.tone(hz * drift, levels_db) * s.amplitude(rng.normal(0, 5))
    return sound


def baleen_whale(rng: Generator) -> np.ndarray:
    """Moans, upcalls and song units, which can be rich in harmonics, from one singer or several."""
    sound = s.silence()
    typical_hz = s.log_uniform(rng, 18, 200) if rng.random() < 0.25 else s.log_uniform(rng, 120, 1300)
    for _ in range(rng.choice([1, 2, 3, 5, 9, 20])):
        duration_s = s.log_uniform(rng, 0.2, 2.8)
        n = s.n_samples(duration_s)
        octaves = s.curve(rng.normal(0, s.log_uniform(rng, 0.03, 0.5), rng.integers(2, 6)), n)
        octaves += s.log_uniform(rng, 0.002, 0.04) * s.wander(rng, n, per_s=30)
        hz = typical_hz * 2 ** (rng.normal(0, 0.4) + octaves)
        count = int(np.clip(s.log_uniform(rng, 1500, 12_000) / hz.mean(), 1, 24))
        levels_db = s.harmonic_levels(rng, count, db_per_octave=-rng.uniform(3, 15), spread_db=4)
        call = s.tone(hz, levels_db) * s.taper(n, rng.uniform(0.05, 0.5)) * s.amplitude(rng.normal(0, 6))
        s.place(sound, call, s.onset_s(rng, duration_s))
    return s.propagate(rng, sound, decay_s=(0.2, 4), diffuse_db=(-15, 8))


def seal(rng: Generator) -> np.ndarray:
    """Sea lions' barks and seals' growls, or the long falling trills of polar seals."""
    sound = s.silence()
    if rng.random() < 0.4:
        for _ in range(rng.integers(1, 4)):
            fall = np.linspace(0, -rng.uniform(0.2, 1.5), s.LENGTH, dtype=np.float32)
            trill = rng.uniform(0.01, 0.12) * np.sin(2 * np.pi * rng.uniform(3, 20) * s.TIME_S)
            hz = s.log_uniform(rng, 600, 3200) * 2 ** (fall + trill)
            sound += s.tone(hz, np.array([0, -rng.uniform(12, 40)])) * s.amplitude(rng.normal(0, 5))
    else:
        pitch_hz, duration_s = s.log_uniform(rng, 60, 450), s.log_uniform(rng, 0.1, 1)
        for at_s in np.arange(rng.uniform(0.5, 2), s.END_S, duration_s * rng.uniform(1.4, 4)):
            times_s = s.pulse_times_s(pitch_hz * s.curve(rng.normal(1, 0.1, 4), s.n_samples(duration_s)))
            times_s += rng.normal(0, 0.03 / pitch_hz, len(times_s))
            sound += s.impulses(at_s + times_s, s.taper(len(times_s), 0.3))
        spectrum_db = s.hump_db(s.log_uniform(rng, 300, 1800), below=9, above=rng.uniform(10, 24))
        sound = s.filtered(sound, spectrum_db + s.ripple_db(rng, 5, per_octave=3))
    return s.propagate(rng, sound, decay_s=(0.1, 2), diffuse_db=(-15, 5))


def sperm_whale(rng: Generator) -> np.ndarray:
    """Slow, loud clicks centred below a dolphin's, each a few pulses that bounce inside the head."""
    sound = s.silence()
    for _ in range(rng.choice([1, 1, 2, 3, 4])):
        if rng.random() < 0.2:  # a coda
            times_s = rng.uniform(1, 3) + np.cumsum(rng.uniform(0.12, 0.35, rng.integers(3, 7)))
        else:
            times_s = np.arange(rng.uniform(0.7, 1.6), s.END_S, s.log_uniform(rng, 0.4, 1.6))
        gains = s.amplitude(rng.normal(0, 5) + rng.normal(0, 2, len(times_s)))
        spacing_s = rng.uniform(0.003, 0.008)
        sound += sum(s.impulses(times_s + bounce * spacing_s, gains * 0.35**bounce) for bounce in range(3))
    spectrum_db = s.hump_db(
        s.log_uniform(rng, 2000, 10_000), below=rng.uniform(5, 12), above=rng.uniform(6, 20)
    )
    sound = s.filtered(sound, spectrum_db + s.ripple_db(rng, 3, per_octave=3))
    return s.propagate(rng, sound, decay_s=(0.02, 1), diffuse_db=(-15, 5))


def knocks(rng: Generator) -> np.ndarray:
    """Shackles, chain and things that strike the mooring; with a long tail, explosions and airguns."""
    count = int(s.log_uniform(rng, 1, 25))
    times_s = rng.uniform(1, 3.7) + rng.normal(0, s.log_uniform(rng, 0.05, 1.5), count) * (
        np.arange(count) > 0
    )
    sound = s.impulses(times_s, s.amplitude(rng.normal(0, 7, count)))
    spectrum_db = s.hump_db(s.log_uniform(rng, 40, 4000), below=rng.uniform(0, 8), above=rng.uniform(2, 14))
    resonances_db = s.ripple_db(rng, rng.uniform(1, 7), per_octave=s.log_uniform(rng, 2, 16))
    sound = s.filtered(sound, spectrum_db + resonances_db)
    return s.propagate(rng, sound, decay_s=(0.01, 2.5), diffuse_db=(-10, 15))


def splashes(rng: Generator) -> np.ndarray:
    """Breaking waves, bubbles, rubbing and ice: swells of noise with no pitch and no rhythm."""
    sound = s.silence()
    for _ in range(rng.integers(1, 6)):
        duration_s = s.log_uniform(rng, 0.06, 2.5)
        n = s.n_samples(duration_s)
        texture_db = rng.uniform(0, 8) * s.wander(rng, n, per_s=s.log_uniform(rng, 5, 100))
        swell = s.white(rng, n) * s.taper(n, 0.5) * s.amplitude(rng.normal(0, 5) + texture_db)
        s.place(sound, swell, s.onset_s(rng, duration_s))
    spectrum_db = s.hump_db(s.log_uniform(rng, 60, 5000), below=rng.uniform(0, 8), above=rng.uniform(2, 14))
    return s.filtered(sound, spectrum_db + s.ripple_db(rng, rng.uniform(0, 3), per_octave=3))


def electrical(rng: Generator) -> np.ndarray:
    """Mains hum, the unchanging whine of power supplies, and the ticks of a recorder writing to its card."""
    sound = s.silence()
    if rng.random() < 0.35:
        levels_db = s.harmonic_levels(rng, int(rng.integers(2, 14)), db_per_octave=-6, spread_db=5)
        levels_db[1::2] -= rng.uniform(0, 20)
        sound += s.tone(np.full(s.LENGTH, rng.choice([50.0, 60.0])), levels_db)
    for _ in range(rng.integers(1, 5)):
        levels_db = s.harmonic_levels(rng, int(rng.integers(1, 5)), db_per_octave=-6, spread_db=5)
        hz = np.full(s.LENGTH, s.log_uniform(rng, 900, 45_000))
        sound += s.tone(hz, levels_db) * s.amplitude(rng.uniform(-30, -5))
    if rng.random() < 0.25:
        sound += 30 * s.impulses(np.arange(rng.random(), s.END_S, s.log_uniform(rng, 0.3, 2)), 1)
    return sound
