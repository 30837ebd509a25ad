"""Bytes of any supported format to blocks of samples."""

import io
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Literal, Self

from otolith.audio.blocks import Block
from otolith.audio.sndfile import UNKNOWN_FRAMES, open_sound, sndfile_blocks
from otolith.audio.wav import WAV_MAGIC, PcmDecoder, parse_header
from otolith.errors import OtolithError

SIGNATURE_BYTES = 32
READ_BYTES = 1 << 20
SNDFILE_MAGIC = (b"fLaC", b"FORM", b"ID3", b"OggS", b"RIFX", b"riff", b"caff", b".snd")
SUD_CHUNK_MAGIC = b"\x52\xa9"  # follows a header of 30 bytes


def identify(head: bytes, name: str = "") -> Literal["wav", "sndfile"]:
    """Which decoder reads a file that starts with these bytes. The name only helps to explain a refusal."""
    if head.startswith(WAV_MAGIC) and head[8:12] == b"WAVE":
        return "wav"
    if head.startswith(SNDFILE_MAGIC):
        return "sndfile"
    if not head:
        raise OtolithError("the recording is empty (0 bytes)", "no_audio")
    if head[30:32] == SUD_CHUNK_MAGIC or name.lower().endswith(".sud"):
        raise OtolithError(
            "this is a compressed SoundTrap .sud file: convert it to WAV with SoundTrap Host "
            "(Ocean Instruments) or SudUnarchiver",
            "not_audio",
        )
    if int.from_bytes(head[:2], "big") >= 0xFFE0:  # an MP3 frame's sync word
        return "sndfile"
    if not any(head):
        raise OtolithError(
            "the file starts with only NUL bytes, not an audio header, as after a battery fails",
            "not_audio",
        )
    raise OtolithError(f"not a WAV, FLAC, AIFF or MP3 recording: it starts with {head[:12]!r}", "not_audio")


class Decoder:
    """Decodes one recording: `feed` it bytes and then `finish`, or let it `read` a file.

    Uncompressed WAV is decoded as it arrives. Other formats wait in a temporary file until `finish`.
    Each method is lazy: use up its blocks before the next call.
    """

    def __init__(self, name: str = "", size: int | None = None) -> None:
        self.warnings: list[str] = []
        self.name, self._size = name, size
        self.expected_frames = 0
        """By the first block, where the header tells. A WAV's is trusted only as far as `size` bytes."""
        self._head = bytearray()
        self._pcm: PcmDecoder | None = None
        self._spool: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_spooling(self) -> bool:
        return self._spool is not None

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    def feed(self, data: bytes) -> Iterator[Block]:
        if not self._pcm and not self._spool:
            self._head += data
            data = self._start() if len(self._head) >= SIGNATURE_BYTES else b""
        if self._pcm:
            yield from self._pcm.feed(data)
        elif self._spool:
            self._spool.write(data)

    def finish(self) -> Iterator[Block]:
        if self._pcm:
            yield from self._pcm.feed(b"", last=True)
            self.warnings += self._pcm.warnings()
        elif self._spool:
            yield from self._read_whole(self._spool)
        else:
            identify(bytes(self._head), self.name)
            raise OtolithError(f"the file ends within its header, at byte {len(self._head)}", "bad_header")

    def read(self, file: IO[bytes]) -> Iterator[Block]:
        """Decode a seekable file from its present position."""
        at_start = file.tell() == 0
        head = file.read(SIGNATURE_BYTES)
        if at_start and identify(head, self.name) == "sndfile":
            yield from self._read_whole(file)
            return
        file.seek(-len(head), io.SEEK_CUR)
        for data in pieces(file):
            yield from self.feed(data)
        yield from self.finish()

    def _read_whole(self, file: IO[bytes]) -> Iterator[Block]:
        sound = open_sound(file)
        self.expected_frames = sound.frames if sound.frames < UNKNOWN_FRAMES else 0
        return sndfile_blocks(sound, file, self.warnings)

    def _start(self) -> bytes:
        """Choose a decoder if the header is complete, and return the bytes that it should be given."""
        head = self._head
        if identify(bytes(head[:SIGNATURE_BYTES]), self.name) == "wav":
            if (header := parse_header(head)) is None:
                return b""
            if header.sample_type:
                self._pcm, self._head = PcmDecoder(header), bytearray()
                available = (self._size or 0) - header.data_offset
                self.expected_frames = (
                    max(0, min(available, header.data_bytes or available)) // header.frame_bytes
                )
                return bytes(memoryview(head)[header.data_offset :])
            if header.data_bytes == 0:  # libsndfile reads to the file's end if the size is too large
                head[header.data_offset - 4 : header.data_offset] = b"\xfe\xff\xff\xff"
        self._spool, self._head = SpooledTemporaryFile(READ_BYTES), bytearray()  # noqa: SIM115
        return bytes(head)


def pieces(file: IO[bytes]) -> Iterable[bytes]:
    """A file's bytes. From a pipe or socket they come as they arrive, where `read` would wait for more."""
    read = file.read1 if isinstance(file, io.BufferedIOBase) else file.read
    return iter(lambda: read(READ_BYTES), b"")
