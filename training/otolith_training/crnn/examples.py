"""Training examples: real segments and simulated sounds, mixed as mel power, with labels that stay true.

An example depends only on the seed and its number, so a resumed run sees what a whole run would have.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.random import Generator

from otolith.frontends.pcen import MelFrontEnd
from otolith_training.crnn import augment
from otolith_training.data.cache import SegmentCache, SoundBank
from otolith_training.data.segments import SegmentTable
from otolith_training.data.simulation.sources import AMBIENT, CLASSES, MIN_BANDWIDTH_HZ, Source, draw_sources
from otolith_training.data.simulation.synthesis import log_uniform

Example = tuple[np.ndarray, np.ndarray]  # features, and targets with NaN for unknown

STEADY_CLASS = "vessel"
SHORTEST_SOUND_S = 0.1  # a clip shorter than this shows no class
SHORTEST_TRAIN_S = 0.6  # and one shorter than this, no click train
FAINT_CLICKS = 0.35  # analysts find click trains by their rhythm, at levels below any other sound's
LEAST_HEARD_SHARE = 0.003  # below this, all that a recorder hears of a sound is its leakage


@dataclass(frozen=True)
class PlainExamples:
    """The table's rows as they are, shuffled anew in each epoch."""

    frontend: MelFrontEnd
    table: SegmentTable
    segments: SegmentCache
    seed: int

    def __getitem__(self, number: int) -> Example:
        epoch, place = divmod(number, len(self.table))
        row = _shuffled(len(self.table), self.seed, epoch)[place]
        return self.segments.features(row, self.frontend), self.table.labels[row]


@dataclass
class Scene:
    power: np.ndarray
    bandwidth_hz: float
    labels: np.ndarray
    real: bool = False

    @property
    def frames(self) -> int:
        return self.power.shape[1]


@dataclass(frozen=True)
class MixedExamples:
    """Augmented rows and, with a bank, simulated sounds added to them or heard alone."""

    frontend: MelFrontEnd
    table: SegmentTable
    segments: SegmentCache
    bank: SoundBank | None
    real_share: float
    seed: int

    def __getitem__(self, number: int) -> Example:
        rng = np.random.default_rng([self.seed, number])
        mel = self.frontend.mel
        real = self.bank is None or rng.random() < self.real_share
        scene = self._real_scene(rng) if real else self._simulated_scene(rng)
        if self.bank and self.real_share and rng.random() < 0.15:
            self._borrow_real_sounds(rng, scene)
        # Where a real sound lies in its segment is unknown, so nothing may be cut from around it.
        fragile = self.bank is None or bool((scene.labels[~self._is(STEADY_CLASS)] > 0.5).any())
        if not fragile and rng.random() < 0.15:
            self._shorten(rng, scene)

        # Losing the top third of a 48 kHz recording's band hides little, and shows real calls at 32 kHz.
        if real and self.bank and 16_000 < scene.bandwidth_hz <= 24_000 and rng.random() < 0.3:
            scene.bandwidth_hz = 16_000
        recorder = (
            augment.gentle_recorder(rng, mel, bandwidth_hz=scene.bandwidth_hz)
            if fragile or (real and rng.random() < 0.3)
            else augment.any_recorder(rng, mel, bandwidth_hz=scene.bandwidth_hz, frames=scene.frames)
        )
        self_noise = recorder.self_noise(rng, mel, scene.power)
        scene.power = scene.power * recorder.response + self_noise
        if recorder.band_passed or recorder.floor > 0.3:
            scene.labels[scene.labels > 0.5] = np.nan

        if self.bank and self._seconds(scene) >= SHORTEST_SOUND_S and (not real or rng.random() < 0.6):
            for source in draw_sources(rng, confuser_share=0.4 if real else 1.0):
                masks_real_sound = fragile and source.label in (None, STEADY_CLASS)
                self._add(rng, scene, source, recorder, self.bank, quiet=masks_real_sound)
        if not real and rng.random() < 0.004:  # a dead channel
            scene.power = self_noise * (rng.random(scene.frames) < rng.random() ** 4)
            scene.labels = self._absent()

        scene.bandwidth_hz = recorder.bandwidth_hz
        unheard = self._min_bandwidth_hz > scene.bandwidth_hz
        if real and self.bank and unheard.any() and rng.random() < 0.5:
            scene.power = augment.resample_upwards(rng, mel, scene.power, bandwidth_hz=scene.bandwidth_hz)
            scene.bandwidth_hz = rng.choice([16_000, 24_000, mel.fmax_hz])
            unheard &= scene.labels > 0.5
        scene.labels[unheard] = np.nan
        power = mel.fill_window(augment.edit(rng, scene.power))
        return self.frontend.compress(power, bandwidth_hz=scene.bandwidth_hz), scene.labels

    def _real_scene(self, rng: Generator) -> Scene:
        mel = self.frontend.mel
        row = int(np.searchsorted(self._cumulative_weights, rng.random()))
        power, bandwidth_hz = self.segments.load(row)
        power = power / (power.mean() + 1e-30)
        if self.bank and 16_000 <= bandwidth_hz < 0.9 * mel.fmax_hz and rng.random() < 0.4:
            power, bandwidth_hz = augment.widen(rng, mel, power), mel.fmax_hz
        return Scene(augment.jitter(rng, power), bandwidth_hz, self.table.labels[row].copy(), real=True)

    def _simulated_scene(self, rng: Generator) -> Scene:
        assert self.bank
        power = self.bank.draw(AMBIENT, rng)
        return Scene(augment.jitter(rng, power / power.mean()), self.frontend.mel.fmax_hz, self._absent())

    def _borrow_real_sounds(self, rng: Generator, scene: Scene) -> None:
        """Move another segment's calls here, away from the background that they were recorded in."""
        donor = self._real_scene(rng)
        if donor.frames != scene.frames or scene.bandwidth_hz < min(donor.bandwidth_hz, 20_000):
            return
        scene.power = augment.transplant(donor.power, scene.power)
        stays_behind = (self._is(STEADY_CLASS) | ~self._simulated) & ~(donor.labels <= 0.5)
        scene.labels = either(scene.labels, np.where(stays_behind, np.float32(np.nan), donor.labels))

    def _shorten(self, rng: Generator, scene: Scene) -> None:
        share = log_uniform(rng, 0.002, 0.1) if rng.random() < 0.15 else rng.uniform(0.05, 1)
        scene.power = scene.power[:, : max(1, round(share * scene.frames))]
        if self._seconds(scene) < SHORTEST_SOUND_S:
            scene.labels = np.zeros_like(scene.labels)

    def _add(
        self,
        rng: Generator,
        scene: Scene,
        source: Source,
        recorder: augment.Recorder,
        bank: SoundBank,
        *,
        quiet: bool,
    ) -> None:
        """Mix in one sound at a level at which it can be seen, unless this recorder would miss it."""
        mel = self.frontend.mel
        if source.label == STEADY_CLASS and (quiet or recorder.band_passed):
            return
        emitted = augment.excerpt(rng, augment.jitter(rng, bank.draw(source, rng)), scene.frames)
        sound = emitted * recorder.response
        heard = slice(mel.bands_below(0.9 * recorder.bandwidth_hz))
        if sound[heard].max() < LEAST_HEARD_SHARE * emitted.max():
            return
        snr = min(source.draw_snr(rng), 30.0 if quiet else np.inf)
        if scene.real and source.label == "clicks":
            snr *= FAINT_CLICKS
        gain = snr / (source.prominence(sound[heard], scene.power[heard]) + 1e-30)
        scene.power = augment.superpose(rng, mel, scene.power, np.float32(gain) * sound)

        added = np.where(self._simulated, self._is(source.label), np.nan).astype(np.float32)
        too_brief = source.label == "clicks" and self._seconds(scene) < SHORTEST_TRAIN_S
        # Analysts differ on where clicks end and a buzz begins.
        if too_brief or source.label == "burst_pulses":
            added[self._is("clicks")] = np.nan
        scene.labels = either(scene.labels, added)

    def _seconds(self, scene: Scene) -> float:
        return scene.frames * self.frontend.mel.hop_length / self.frontend.sample_rate

    def _is(self, name: str | None) -> np.ndarray:
        return np.array([name == other for other in self.table.classes])

    def _absent(self) -> np.ndarray:
        """The labels of a simulated background. The simulator knows nothing of the user's own classes."""
        return np.where(self._simulated, 0, np.nan).astype(np.float32)

    @cached_property
    def _simulated(self) -> np.ndarray:
        return np.isin(self.table.classes, CLASSES)

    @cached_property
    def _min_bandwidth_hz(self) -> np.ndarray:
        return np.array([MIN_BANDWIDTH_HZ.get(name, 0) for name in self.table.classes])

    @cached_property
    def _cumulative_weights(self) -> np.ndarray:
        """Rows of long recordings repeat one another, and rows of rare classes have most to teach."""
        _, file, rows_in_file = np.unique(
            self.table.files.astype(str), return_inverse=True, return_counts=True
        )
        present = self.table.labels > 0.5
        rarity = np.sqrt(len(self.table) / np.maximum(present.sum(0), 1))
        weights = np.maximum((present * rarity).max(1), 1) / np.sqrt(rows_in_file[file])
        cumulative = np.cumsum(weights)
        return cumulative / cumulative[-1]


def either(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The labels of two sounds heard together: present beats unknown, and unknown beats absent."""
    known = np.fmax(first, second)
    return np.where(known > 0.5, known, np.maximum(first, second))


@lru_cache(maxsize=2)
def _shuffled(rows: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(rows)
