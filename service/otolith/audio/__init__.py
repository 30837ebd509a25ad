"""Bytes to samples: reading, resampling and segmenting."""

from otolith.audio.files import AudioInfo, find_recordings, probe, read_windows

__all__ = ["AudioInfo", "find_recordings", "probe", "read_windows"]
