"""Where results that can be made again are kept, and what they are named."""

import hashlib
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(chosen: Path | None = None) -> Path:
    return chosen or user_cache_path("otolith")


def digest(*parts: object) -> str:
    """A file name that changes whenever one of the parts does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
