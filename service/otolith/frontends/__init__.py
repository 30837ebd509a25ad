"""Samples to features. A front end is a pydantic model, so a bundle's card describes it wholly."""

from typing import Annotated

from pydantic import Field

from otolith.frontends.magnitude import MagnitudePcen
from otolith.frontends.pcen import LevelFreePcen, PaperPcen
from otolith.frontends.waveform import Waveform
from otolith.frontends.zoom import Zoom, ZoomStack

FrontEnd = Annotated[
    PaperPcen | LevelFreePcen | MagnitudePcen | Waveform | Zoom | ZoomStack, Field(discriminator="kind")
]

__all__ = ["FrontEnd", "LevelFreePcen", "MagnitudePcen", "PaperPcen", "Waveform", "Zoom", "ZoomStack"]
