"""Overlapping windows share the spectra of the frames that they have in common."""

import math

import numpy as np

from otolith.frontends.mel import MelSpectrogram, frame_sums

MAX_GRIDS = 16  # each keeps one window's spectrogram


def shared_bytes(mel: MelSpectrogram, hop_samples: int) -> int:
    """About what a channel's `SharedFrames` holds; 0 unless overlapping windows have frames in common."""
    period = math.lcm(hop_samples, mel.hop_length)
    grids = period // hop_samples
    can_share = period < mel.window_samples - mel.n_fft and grids <= MAX_GRIDS
    return can_share * grids * mel.n_frames * mel.n_mels * np.float32().itemsize


class SharedFrames:
    """The latest window's frames on each grid, for one channel. Threads that race only do more work."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, np.ndarray]] = {}

    def sums(self, position: int, samples: np.ndarray, mel: MelSpectrogram) -> np.ndarray:
        """`frame_sums` of a window that starts `position` samples into the channel."""
        if len(samples) < mel.window_samples:
            return frame_sums(samples, mel)
        first, grid = divmod(position, mel.hop_length)
        known_first, known = self._latest.get(grid, (first, np.empty(0)))
        common = known[first - known_first :] if first >= known_first else known[:0]
        n_kept = min(len(common), mel.n_frames - 1)
        sums = frame_sums(samples[n_kept * mel.hop_length :], mel)
        if n_kept:
            sums = np.concatenate([common[:n_kept], sums])
        if first >= known_first:
            self._latest[grid] = first, sums
        return sums
