"""A stretch of one channel of a recording, as samples or as a WAV file."""

import io
from typing import NamedTuple

import numpy as np
import soundfile

from otolith.errors import OtolithError
from otolith.ingest.clips import read_clip


class Clip(NamedTuple):
    name: str
    url: str
    channel: int
    start_s: float
    end_s: float

    def read(self) -> tuple[np.ndarray, int]:
        """The samples, and the recording's own rate."""
        try:
            return read_clip(self.url, self.start_s, self.end_s, self.channel)
        except OtolithError as error:
            raise OtolithError(f"{self.url}: {error}", error.cause) from None


def wav_bytes(samples: np.ndarray, sample_rate: int, subtype: str = "PCM_16") -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, sample_rate, subtype, format="WAV")
    return file.getvalue()
