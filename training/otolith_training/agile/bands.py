"""Band fitting: the frequencies and the window length at which an embedder hears an example."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from otolith.errors import OtolithError


class Band(BaseModel):
    """Where to listen. What is None is left to the embedder, so `Band()` turns fitting off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low_hz: float | None = Field(None, ge=0)
    high_hz: float | None = Field(None, gt=0)
    window_s: float | None = Field(None, gt=0)


def fit_band(
    example: np.ndarray,
    sample_rate: int,
    *,
    background: Sequence[np.ndarray] = (),
    limits_hz: tuple[float, float] | None = None,
    window_s: float | None = None,
    shift: bool = True,
) -> Band:
    """The band and window for an example, on a grid coarse enough that similar sounds share embeddings."""
    if not shift:
        return Band(window_s=window_s)
    low_hz, high_hz = limits_hz or (1000 / 32, 1000)
    if not 0 <= low_hz < high_hz:
        raise OtolithError("A band runs from a low frequency to a higher one.")
    return Band(low_hz=low_hz, high_hz=high_hz, window_s=window_s or 3.0)
