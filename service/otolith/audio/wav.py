"""WAV, RF64 and BWF as their bytes arrive.

libsndfile needs to seek, and finds no audio in a file whose header was never finished.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from otolith.audio.blocks import BLOCK_SAMPLES, Block, check_format, cut_off_warning, to_block
from otolith.errors import OtolithError

WAV_MAGIC = (b"RIFF", b"RF64", b"BW64")
MAX_HEADER_BYTES = 16 << 20
MAX_HEADER_CHUNKS = 256
PCM, IEEE_FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
SAMPLE_TYPES = {
    (PCM, 1): "u1",
    (PCM, 2): "<i2",
    (PCM, 3): "<i4",
    (PCM, 4): "<i4",
    (IEEE_FLOAT, 4): "<f4",
    (IEEE_FLOAT, 8): "<f8",
}
# A program that writes to a pipe declares about 2 or 4 GiB, less some room for headers and whole frames.
PLACEHOLDER_SIZES = (range(2**31 - 2**16, 2**31 + 1), range(2**32 - 2**16, 2**32))
METADATA_IDS = (b"LIST", b"id3 ", b"ID3 ", b"guan", b"wamd", b"iXML", b"bext", b"cue ")


@dataclass(frozen=True)
class WavHeader:
    sample_rate: int
    channels: int
    frame_bytes: int
    sample_type: str | None
    """A NumPy type, or None for a codec such as mu-law or ADPCM."""
    data_offset: int
    data_bytes: int | None
    """None where the writer did not know the length; 0 where it may never have filled it in."""
    riff_end: int

    @property
    def length_is_credible(self) -> bool:
        return bool(self.data_bytes and self.data_offset + self.data_bytes - 1024 <= self.riff_end)


def parse_header(head: bytes | bytearray) -> WavHeader | None:
    """The header at the start of a WAV file, or None if more bytes are needed."""
    chunks: dict[bytes, bytes] = {}
    position = 12
    for _ in range(MAX_HEADER_CHUNKS):
        if len(head) < position + 8:
            return None
        name, size = struct.unpack_from("<4sI", head, position)
        position += 8
        if name == b"data":
            return _header(chunks, position, size, riff_bytes=int.from_bytes(head[4:8], "little"))
        if position + size > MAX_HEADER_BYTES:
            raise _bad_header(f"its {name.decode('latin-1')!r} chunk claims {size} bytes")
        chunks[name] = bytes(head[position : position + min(size, 40)])
        position += size
        if size % 2 and head[position : position + 4] not in (b"fmt ", b"data"):  # some writers do not pad
            position += 1
    raise _bad_header("it has no data chunk")


def _header(chunks: dict[bytes, bytes], data_offset: int, size: int, *, riff_bytes: int) -> WavHeader:
    fmt = chunks.get(b"fmt ", b"")
    if len(fmt) < 16:
        raise _bad_header("no complete format chunk comes before the audio")
    codec, channels, sample_rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", fmt)
    if codec == EXTENSIBLE:
        codec = int.from_bytes(fmt[24:26], "little")
    check_format(sample_rate, channels)

    width, spare = divmod(frame_bytes, channels)
    sample_type = SAMPLE_TYPES.get((codec, width))
    if codec in (PCM, IEEE_FLOAT) and (
        spare or not sample_type or not 0 <= 8 * width - bits <= 8 or not bits
    ):
        raise _bad_header(f"{channels} channel(s) of {bits}-bit samples in frames of {frame_bytes} bytes")

    data_bytes: int | None = size
    if size == 0xFFFFFFFF and len(ds64 := chunks.get(b"ds64", b"")) >= 16:
        riff_bytes, size = struct.unpack_from("<qq", ds64)
        data_bytes = size if size >= 0 else None
    elif any(size in sizes for sizes in PLACEHOLDER_SIZES):
        data_bytes = None
    return WavHeader(sample_rate, channels, frame_bytes, sample_type, data_offset, data_bytes, riff_bytes + 8)


def _bad_header(reason: str) -> OtolithError:
    return OtolithError(f"the WAV header is damaged: {reason}", "bad_header")


class PcmDecoder:
    """Decodes what follows a WAV header. How the bytes are divided between calls changes nothing."""

    def __init__(self, header: WavHeader) -> None:
        self._header = header
        self._end = header.data_bytes or None
        self._decoded = 0
        self._held = b""
        self._trailer_start = b""
        self._trailer_bytes = 0

    def feed(self, data: bytes, *, last: bool = False) -> Iterator[Block]:
        header = self._header
        view = memoryview(self._held + data)
        usable = len(view) if self._end is None else min(len(view), self._end - self._decoded)
        if not header.length_is_credible:
            usable, found = _audio_before_metadata(view[:usable], self._decoded % 2, last=last)
            if found:
                self._end = self._decoded + usable

        whole = usable - usable % header.frame_bytes
        if self._decoded + usable == self._end:
            self._trailer_start += view[usable : usable + 8 - len(self._trailer_start)]
            self._trailer_bytes += len(view) - usable
            self._decoded, self._held = self._end, b""
        else:
            self._decoded, self._held = self._decoded + whole, bytes(view[whole:])

        step = BLOCK_SAMPLES // header.channels * header.frame_bytes
        for start in range(0, whole, step):
            yield to_block(self._frames(view[start : min(whole, start + step)]), header.sample_rate)

    def _frames(self, data: memoryview) -> np.ndarray:
        header = self._header
        if header.frame_bytes == 3 * header.channels:
            # Overlapping 32-bit reads, each of a sample and the byte before it, which is then cleared.
            samples = np.ndarray(len(data) // 3, "<i4", b"\0" + data, strides=3) & -256
        else:
            samples = np.frombuffer(data, header.sample_type)
        return samples.reshape(-1, header.channels)

    def warnings(self) -> Iterator[str]:
        """What was wrong with the file, once all of it has been fed."""
        header = self._header
        frames = self._decoded // header.frame_bytes
        if header.data_bytes == 0:
            yield (
                "the WAV header declares no audio, as after a recorder loses power; "
                f"the {frames / header.sample_rate:.3f} s that follow it were analysed"
            )
        elif header.data_bytes and frames < (declared := header.data_bytes // header.frame_bytes):
            yield cut_off_warning(frames, declared, header.sample_rate)
        name = self._trailer_start.removeprefix(b"\0")[:3].decode("latin-1")
        is_metadata = name.isascii() and name.isprintable() and self._trailer_bytes <= MAX_HEADER_BYTES
        if self._trailer_bytes > 4096 and not is_metadata:
            yield (
                f"{self._trailer_bytes} bytes follow the audio that the WAV header declares, and were not "
                "analysed; if they are audio, the header's data size is too small"
            )


def _audio_before_metadata(data: memoryview, parity: int, *, last: bool) -> tuple[int, bool]:
    """How many bytes are surely audio, and whether a metadata chunk starts after them.

    A chunk starts at an even offset with a known name and a size below 64 KiB: 48 bits that sound does
    not produce. Bytes at the end that might begin one wait for the next call.
    """
    even = data[parity : len(data) - (len(data) - parity) % 2]
    words = np.frombuffer(even, "<u2")
    starts = [np.flatnonzero(words == int.from_bytes(name[:2], "little")) for name in METADATA_IDS]
    for start in (2 * np.sort(np.concatenate(starts)) + parity).tolist():
        chunk = bytes(data[start : start + 8])
        plausible = any(name.startswith(chunk[:4]) for name in METADATA_IDS) and not any(chunk[6:])
        if plausible and (len(chunk) == 8 or not last):
            return start, len(chunk) == 8
    return (len(data) if last else min(len(data), parity + len(even))), False
