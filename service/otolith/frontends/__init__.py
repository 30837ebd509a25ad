"""Samples to features. A front end is a pydantic model, so a bundle's card describes it wholly."""

from typing import Annotated

from pydantic import Field

from otolith.frontends.pcen import LevelFreePcen, PaperPcen

FrontEnd = Annotated[PaperPcen | LevelFreePcen, Field(discriminator="kind")]

__all__ = ["FrontEnd", "LevelFreePcen", "PaperPcen"]
