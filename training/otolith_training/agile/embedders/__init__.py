"""Embedders: windows of audio to vectors, on onnxruntime."""

from pathlib import Path

from otolith_training.agile.bands import Band
from otolith_training.agile.embedders import builtin
from otolith_training.agile.embedders.embedder import Embedder
from otolith_training.agile.embedders.pretrained import pretrained_embedder
from otolith_training.agile.embedders.specs import find_spec
from otolith_training.caching import cache_folder

__all__ = ["Embedder", "check_embedder_name", "hears_several_bands", "load_embedder"]


def load_embedder(name: str, band: Band, *, cache: Path | None = None) -> Embedder:
    """An embedder fitted to a band: `builtin`, a published model, `NAME=PATH` to a copy of one, or a spec.

    Downloads and conversions are kept under `cache`, by default the user's.
    """
    if name == builtin.NAME:
        return builtin.builtin_embedder(band)
    return pretrained_embedder(find_spec(name), band, cache_folder(cache) / "embedders")


def hears_several_bands(name: str) -> bool:
    """A published model is too slow to be run on bands that may prove useless."""
    return name == builtin.NAME


def check_embedder_name(name: str) -> str:
    """Refuse a name that `load_embedder` would not know, without fetching anything."""
    if name != builtin.NAME:
        find_spec(name)
    return name
