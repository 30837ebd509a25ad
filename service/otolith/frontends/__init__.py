"""Samples to features. A front end is a pydantic model, so a bundle's card describes it wholly."""

from typing import Annotated

from pydantic import Field

from otolith.frontends.band import BandSpectrogram
from otolith.frontends.pcen import LevelFreePcen, PaperPcen
from otolith.frontends.waveform import Waveform

FrontEnd = Annotated[PaperPcen | LevelFreePcen | BandSpectrogram | Waveform, Field(discriminator="kind")]

__all__ = ["BandSpectrogram", "FrontEnd", "LevelFreePcen", "PaperPcen", "Waveform"]
