"""Band fitting: the frequencies and the window length at which an embedder hears an example."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from scipy.ndimage import label, uniform_filter1d

from otolith.errors import OtolithError, describe
from otolith.frontends.mel import MelSpectrogram
from otolith.progress import warn

GRID_HZ = 1000.0  # a fitted band ends at this times a power of two
OCTAVES = 5
STEP = 2 ** (OCTAVES - 1)  # between the tops of neighbouring bands, which then share an octave
UNHEARD = 2.0  # no band is added for the sake of one octave
TOP_OVER_CENTRE = 4.0  # room above the sound's centre for its harmonics, and for others of its kind
WINDOWS_S = (3.0, 6.0, 12.0, 24.0, 48.0)
FEWEST_CYCLES = 500  # of the band's top in a window: fewer could not fill a spectrogram
SHORTEST_EXAMPLE = 64  # samples
FRAME_S = 0.128
BANDS_PER_OCTAVE = 6
NOISE_SPREADS = 2.5  # how far above its band's usual level a sound must rise to count
LOUD = 3.0  # nepers beyond that, above which a sound counts no more
KNOCKS_HZ = 120.0  # below this, most of what rises is flow and knocks on the mooring, so it counts less
SURPLUS = 1.5  # a band counts for what it holds beyond this many times the background's share
RIVAL = 0.3  # of the chosen sound's votes
FEWEST_VOTES = 2.0  # noise alone gives fewer


class Band(BaseModel):
    """Where to listen. What is None is left to the embedder, so `Band()` turns fitting off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low_hz: float | None = Field(None, ge=0)
    high_hz: float | None = Field(None, ge=1, le=1e6)
    window_s: float | None = Field(None, ge=0.01, le=600)
    beside_hz: tuple[tuple[float, float], ...] = ()
    """More bands, as (low, high), in case the sound that was meant lies outside this one."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low_hz is not None and (self.high_hz is None or self.low_hz >= self.high_hz):
            raise ValueError("low_hz must be below high_hz")
        return self

    @property
    def all_hz(self) -> list[tuple[float, float]]:
        """The limits of this band and of those beside it, rising. Empty without fitting."""
        return sorted([(self.low_hz or 0, self.high_hz), *self.beside_hz]) if self.high_hz else []


class Sound(NamedTuple):
    """The most prominent sound in a clip."""

    centre_hz: float
    top_hz: float
    start_s: float
    end_s: float
    others_hz: np.ndarray
    """The frequencies at which the clip holds something nearly as prominent."""


def fit_band(
    example: np.ndarray,
    sample_rate: int,
    *,
    background: Sequence[np.ndarray] = (),
    limits_hz: tuple[float, float] | None = None,
    window_s: float | None = None,
    shift: bool = True,
    several: bool = False,
) -> Band:
    """The band and window for an example, on a grid coarse enough that similar sounds share embeddings.

    `background` is other audio of the same recording. `limits_hz` and `window_s` are taken as they are.
    Without `shift` nothing is fitted, as in the paper.

    The most prominent sound in an example is often not the one that was meant, and only labels can tell. For
    an embedder that hears `several` bands, the rest of the recording is covered by bands beside it.
    """
    if limits_hz and not shift:
        raise OtolithError("A band was given, but band fitting is turned off. Choose one of the two.")
    low_hz, high_hz = limits_hz or (None, None)
    try:
        given = Band(low_hz=low_hz, high_hz=high_hz, window_s=window_s)
    except ValidationError as error:
        raise OtolithError(f"The band or the window cannot be used: {describe(error)}.") from None
    if low_hz and low_hz >= sample_rate / 2:
        raise OtolithError(
            f"The band starts at {low_hz:g} Hz, but the example ends at {sample_rate / 2:g} Hz."
        )
    if not shift or (limits_hz and window_s):
        return given
    if len(example) < SHORTEST_EXAMPLE:
        raise OtolithError(f"The example has only {len(example)} samples.")
    if not np.isfinite(example).all() or np.ptp(example) == 0:
        raise OtolithError("The example is silent, or its samples are not numbers.")

    sound = find_sound(example, sample_rate, background)
    needed_s = max(sound.end_s - sound.start_s, FEWEST_CYCLES / (high_hz or math.inf))
    window_s = window_s or next((each for each in WINDOWS_S if each >= needed_s), WINDOWS_S[-1])
    beside_hz: tuple[tuple[float, float], ...] = ()
    if high_hz is None:
        wanted_hz = max(TOP_OVER_CENTRE * sound.centre_hz, math.sqrt(2) * sound.top_hz)
        lowest_hz, highest_hz = _extreme_tops_hz(sample_rate, window_s)
        high_hz = max(lowest_hz, min(_on_grid(wanted_hz / math.sqrt(2)), highest_hz))
        low_hz = high_hz / 2**OCTAVES
        if sound.centre_hz < 2 * low_hz:
            low_hz = 0
        if several:
            beside_hz = bands_beside(high_hz, sample_rate, window_s)
        if not beside_hz and (missed_hz := [hz for hz in sound.others_hz if not low_hz <= hz <= high_hz]):
            warn(
                f"The band was fitted to a sound near {sound.centre_hz:.0f} Hz, but the example also holds "
                f"one near {missed_hz[len(missed_hz) // 2]:.0f} Hz. If you meant that, give --band LOW HIGH."
            )
    return Band(low_hz=low_hz, high_hz=high_hz, window_s=window_s, beside_hz=beside_hz)


def bands_beside(high_hz: float, sample_rate: int, window_s: float) -> tuple[tuple[float, float], ...]:
    """Bands in steps below and above one that ends at `high_hz`, which cover the rest of a recording."""
    lowest_hz, highest_hz = _extreme_tops_hz(sample_rate, window_s)
    tops_hz = [high_hz]
    while UNHEARD * lowest_hz < tops_hz[0]:
        tops_hz.insert(0, max(tops_hz[0] / STEP, lowest_hz))
    while UNHEARD * tops_hz[-1] < sample_rate / 2:
        tops_hz.append(min(tops_hz[-1] * STEP, highest_hz))
    return tuple((top_hz / 2**OCTAVES, top_hz) for top_hz in tops_hz if top_hz != high_hz)


def find_sound(samples: np.ndarray, sample_rate: int, background: Sequence[np.ndarray] = ()) -> Sound:
    """Where a clip rises furthest above the usual level of each sixth of an octave.

    If nothing rises, as in a chorus or a clip cut close around its call, it is where the energy lies.
    """
    frame = min(len(samples) / 4, max(FRAME_S * sample_rate, min(len(samples) / 48, sample_rate)))
    n_fft = max(16, 2 ** round(math.log2(frame)))
    bin_hz = sample_rate / n_fft
    mel = MelSpectrogram(
        sample_rate=sample_rate,
        window_s=n_fft / sample_rate,
        n_fft=n_fft,
        hop_length=n_fft // 4,
        n_mels=max(2, round(BANDS_PER_OCTAVE * math.log2((0.47 * n_fft + 8) / 10))),
        fmin_hz=2 * bin_hz,
        fmax_hz=0.47 * sample_rate,
        mel_scale="log",
        break_hz=8 * bin_hz,
        remove_dc=True,
    )
    powers = [uniform_filter1d(mel.power(clip).astype(np.float64), 5) for clip in (samples, *background)]
    levels = np.log(np.maximum(np.hstack(powers), powers[0].max() * 1e-9 + 1e-30))
    lower, usual = np.quantile(levels, [0.16, 0.5], axis=1, keepdims=True)
    margin = NOISE_SPREADS * np.minimum(usual - lower, 1) + 0.5
    excess, frames = np.clip(levels - usual - margin, 0, LOUD), powers[0].shape[1]

    # A frame's vote is shared among its bands, so that a broadband snap does not outweigh a longer call.
    # What the background does as much of, such as snapping shrimp, is not what the user meant.
    own, others = np.split(
        excess / np.sqrt(np.maximum(1, np.count_nonzero(excess, axis=0))), [frames], axis=1
    )
    expected = frames / max(1, others.shape[1]) * others.sum(axis=1)
    votes = np.maximum(0, own.sum(axis=1) - SURPLUS * expected)
    extent = np.minimum(excess[:, :frames], 1).sum(axis=1)
    if is_steady := votes.sum() < FEWEST_VOTES:
        votes = extent = (np.exp(usual[:, 0]) * np.gradient(mel.centres_hz) * mel.centres_hz) ** 2
    credit = np.minimum(1, mel.centres_hz / KNOCKS_HZ) ** 2
    apart = np.log2(mel.centres_hz / mel.centres_hz[:, None])
    support = np.exp(-(apart**2)) @ (credit * votes)
    nearby = np.abs(apart[support.argmax()]) <= OCTAVES / 2
    others_hz = mel.centres_hz[~nearby & (support > RIVAL * support.max())]
    shares = np.cumsum(nearby * credit * extent)
    centre_hz, top_hz = mel.centres_hz[np.searchsorted(shares, shares[-1] * np.array([0.6, 0.9]))]
    if is_steady:
        return Sound(centre_hz, top_hz, 0, len(samples) / sample_rate, others_hz)

    over_time = own[nearby].sum(axis=0)
    runs, _ = label(uniform_filter1d(over_time, 9) > 0.02 * over_time.max())
    event = np.flatnonzero(runs == 1 + np.bincount(runs, over_time)[1:].argmax())
    start_s, end_s = (event[[0, -1]] * mel.hop_length + n_fft / 2) / sample_rate
    return Sound(centre_hz, top_hz, start_s, end_s, others_hz)


def _extreme_tops_hz(sample_rate: int, window_s: float) -> tuple[float, float]:
    """The lowest and the highest that a band may end at.

    A band that is too wide costs little, and one that is too low loses the sound. Only a long window has the
    resolution to gain from a low one. The highest covers the recording, give or take its anti-alias filter.
    """
    lowest_hz = max(FEWEST_CYCLES / window_s, GRID_HZ * min(1, WINDOWS_S[0] / window_s))
    return _on_grid(lowest_hz), _on_grid(0.8 * sample_rate / 2)


def _on_grid(frequency_hz: float) -> float:
    """The first step of the grid at or above a frequency."""
    return GRID_HZ * 2.0 ** math.ceil(math.log2(frequency_hz / GRID_HZ) - 1e-9)
