"""FLAC, AIFF, MP3 and the other formats that libsndfile decodes from a complete, seekable file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import soundfile

from otolith.audio.blocks import BLOCK_SAMPLES, Block, check_format, cut_off_warning, to_block
from otolith.errors import OtolithError

UNKNOWN_FRAMES = 2**63 - 1
SHORTENED_CHUNK = re.compile(r"(SSND|data) : \d+ \(should be")  # in libsndfile's log


class ForwardFile(soundfile.SoundFile):
    """soundfile seeks after every read, which resets an MP3 decoder and fails in a damaged FLAC."""

    def seekable(self) -> bool:
        return False


class CFile:
    """A file on which an impossible seek leaves the position as it was, as libsndfile expects of C's.

    A damaged header can ask for one, and an exception cannot pass through libsndfile.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int) -> None:
        with suppress(ValueError, OverflowError, OSError):
            self._file.seek(offset, whence)


def open_sound(file: IO[bytes]) -> ForwardFile:
    file.seek(0)
    try:
        sound = ForwardFile(CFile(file), mode="r")
    except soundfile.LibsndfileError as error:
        raise OtolithError(
            f"the header is damaged, or its codec is not supported (libsndfile: {error.error_string})",
            "bad_header",
        ) from None
    try:
        check_format(sound.samplerate, sound.channels)
    except OtolithError:
        sound.close()
        raise
    return sound


def sndfile_blocks(sound: ForwardFile, file: IO[bytes], warnings: list[str]) -> Iterator[Block]:
    """The audio up to the file's end or its first damage, which is added to `warnings`. It closes `sound`."""
    with sound:
        buffer = np.empty((BLOCK_SAMPLES // sound.channels, sound.channels), np.float32)
        frames, damage = 0, None
        while damage is None:
            try:
                count = sound.buffer_read_into(buffer, "float32")
            except soundfile.LibsndfileError as error:
                count, damage = max(0, sound.tell() - frames), error.error_string
            if not count:
                break
            frames += count
            yield to_block(buffer[:count], sound.samplerate)

        if damage and not frames:
            raise OtolithError(f"the audio is damaged from its start (libsndfile: {damage})", "bad_samples")
        duration_s = frames / sound.samplerate
        if damage:
            warnings.append(
                f"the recording is cut off or damaged at {duration_s:.3f} s, and was analysed up to there "
                f"(libsndfile: {damage})"
            )
        elif frames < sound.frames < UNKNOWN_FRAMES and _declares_length(sound, file):
            warnings.append(cut_off_warning(frames, sound.frames, sound.samplerate))
        elif SHORTENED_CHUNK.search(sound.extra_info):
            warnings.append(f"the recording is cut off; the {duration_s:.3f} s that it holds were analysed")


def _declares_length(sound: ForwardFile, file: IO[bytes]) -> bool:
    """The length of an MP3 is only an estimate, unless its first frame is a Xing or Info tag."""
    if sound.format != "MP3":
        return True
    file.seek(0)
    return bool(re.search(b"Xing|Info", file.read(1 << 16)))


def holds_declared_frames(sound: ForwardFile) -> bool:
    try:
        sound.seek(sound.frames - 1)
        return len(sound.read(1)) == 1
    except soundfile.LibsndfileError:
        return False
