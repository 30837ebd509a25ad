"""The built-in embedder's front end: spectrograms zoomed to one band."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from otolith.frontends.mel import MelSpectrogram, band_medians


class BandSpectrogram(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["band-spectrogram"] = "band-spectrogram"
    mel: MelSpectrogram

    @property
    def sample_rate(self) -> int:
        return self.mel.sample_rate

    @property
    def window_samples(self) -> int:
        return self.mel.window_samples

    @property
    def shape(self) -> tuple[int, int, int]:
        return 2, self.mel.n_mels, self.mel.n_frames

    def features(self, samples: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        power = self.mel.fill_window(self.mel.power(samples)) + np.float32(1e-20)
        return np.log(np.stack([power / band_medians(power), power / power.mean()]))
