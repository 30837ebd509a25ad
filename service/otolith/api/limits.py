"""What one recording may ask of the server. It is refused as soon as its header shows it to be too much."""

from otolith.api.schemas import NDJSON
from otolith.api.settings import Settings
from otolith.errors import OtolithError


def check_upload(settings: Settings, size: int) -> None:
    if size > settings.max_upload_bytes:
        raise _too_large(f"the upload is over this server's limit of {settings.max_upload_bytes} bytes")


def check_decoded(settings: Settings, samples: int) -> None:
    """A few bytes of FLAC can hold hours of silence."""
    if 2 * samples > settings.max_upload_bytes:
        raise _too_large(
            f"as 16-bit WAV, the recording is over this server's limit of {settings.max_upload_bytes} bytes"
        )


def check_channels(settings: Settings, channels: int) -> None:
    if channels > settings.max_channels:
        raise _too_large(
            f"the recording has {channels} channels, and this server labels at most "
            f"{settings.max_channels} at once: choose one with ?channel="
        )


def check_json_rows(settings: Settings, rows: int) -> None:
    if rows > settings.max_json_segments:
        raise _too_large(f"more than {settings.max_json_segments} rows need Accept: {NDJSON}")


def _too_large(message: str) -> OtolithError:
    return OtolithError(message, "too_large")
