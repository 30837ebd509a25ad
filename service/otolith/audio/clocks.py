"""When a recording's samples were taken, from its header, its SoundTrap log or its name.

A time whose zone is neither marked nor given is never used.
"""

import posixpath
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import IO

from otolith.audio.name_times import parse_zone, time_by_pattern, time_in_name
from otolith.audio.wav import MAX_HEADER_CHUNKS, WAV_MAGIC
from otolith.errors import OtolithError

CLOCK_CHUNKS = (b"fmt ", b"harp", b"LIST", b"guan", b"bext")
MAX_CHUNK_BYTES = 3 << 20  # room for a HARP table of 65,535 pieces
FLAC_APPLICATION, FLAC_COMMENT = 2, 4
HARP_TABLE, HARP_COUNT = 56, 36  # offsets in the chunk
HARP_PIECE = struct.Struct("<6BH4xI16x")  # year to second, milliseconds, bytes of audio
HARP_TOLERANCE_S = 0.002
BEXT_ORIGINATION = slice(320, 338)
AUDIOMOTH = re.compile(rb"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4}) \((UTC[-+:\d ]*)\)")
GUANO = re.compile(rb"^Timestamp: *([-+:.\dTZ]+)", re.MULTILINE)
SOUNDTRAP = re.compile(rb'SamplingStartTimeUTC="([^"]+)"')  # the audio's comes before the click detector's
SOUNDTRAP_FORMATS = ("%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S")
ZONE_STEP_S, AGREEMENT_S = 900, 60

NO_TIME = "neither the name nor the header gives a time"
NO_ZONE = "the time in the name or header has no zone"
NO_MATCH = "the name does not fit the name pattern"
AMBIGUOUS = "daylight saving skips or repeats the local time in the name"
BAD_HARP = "the HARP header's table of times cannot be read"
BAD_LOG = "the SoundTrap log has no readable SamplingStartTimeUTC, so it was not used"
DISAGREES = "the name and the header or log give different times, and the name was not used"
FROM_BEXT = "the time is from the BWF header, where an editor may have put the time of saving"

Piece = tuple[float, datetime]


@dataclass(frozen=True)
class Clock:
    pieces: tuple[Piece, ...] = ()
    """Each unbroken stretch's offset in the audio, in seconds, and its start in UTC. None if unknown."""
    note: str = ""
    """Why there are no pieces, or what is doubtful about them."""

    @classmethod
    def starting(cls, time: datetime, note: str = "") -> "Clock":
        return cls(((0.0, time.astimezone(UTC)),), note)

    def time_at(self, offset_s: float) -> datetime | None:
        if not self.pieces:
            return None
        start_s, start = self.pieces[bisect_right(self.pieces, offset_s, key=lambda piece: piece[0]) - 1]
        return start + timedelta(seconds=offset_s - start_s)

    def moved_to(self, start: datetime) -> "Clock":
        """The same gaps, after another start."""
        if not self.pieces:
            return Clock.starting(start)
        shift = start - self.pieces[0][1]
        return Clock(tuple((offset_s, time + shift) for offset_s, time in self.pieces))


def read_clock(
    path: str,
    file: IO[bytes],
    *,
    log: bytes | None = None,
    zone: tzinfo | None = None,
    name_pattern: str | None = None,
    trailer: bool = True,
) -> Clock:
    """The clock of a seekable file, whose position is kept.

    `zone` is for times that mark none. Without `trailer`, metadata after the audio is not looked at.
    """
    position = file.tell()
    chunks = dict(_chunks(file, trailer))
    file.seek(position)
    name = posixpath.basename(path.replace("\\", "/"))
    named = time_by_pattern(path, name_pattern) if name_pattern else time_in_name(name)
    if b"harp" in chunks:
        if not (pieces := _harp_pieces(chunks)):
            return Clock(note=BAD_HARP)  # the name would give the start, but wrong times after any gap
        return Clock(pieces, DISAGREES if named and _disagree(named, pieces[0][1]) else "")
    if name_pattern and named and (named.tzinfo or zone):
        return _in_zone(named, zone)
    stated = (log and _soundtrap_time(log, named)) or _header_time(chunks)
    if stated and stated.tzinfo:
        return Clock.starting(stated, DISAGREES if named and _disagree(named, stated) else "")
    if unzoned := named or stated:
        return _in_zone(unzoned, zone, BAD_LOG if log is not None else "")
    if name_pattern:
        return Clock(note=NO_MATCH)
    with suppress(ValueError):
        digits = re.sub(rb"\D", b"", chunks.get(b"bext", b"")[BEXT_ORIGINATION]).decode()
        return _in_zone(datetime.strptime(digits, "%Y%m%d%H%M%S"), zone, FROM_BEXT)
    return Clock(note=NO_TIME)


def _in_zone(time: datetime, zone: tzinfo | None, note: str = "") -> Clock:
    if time.tzinfo is None:
        if zone is None:
            return Clock(note=NO_ZONE)
        time = time.replace(tzinfo=zone)
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            return Clock(note=AMBIGUOUS)
    return Clock.starting(time, note) if _is_plausible(time) else Clock(note=NO_TIME)


def _is_plausible(time: datetime) -> bool:
    return 1900 <= time.year < 2200


def _disagree(named: datetime, stated: datetime) -> bool:
    """By more than a difference of zone could explain, as when a file was cut from a longer one."""
    apart_s = abs((named.replace(tzinfo=named.tzinfo or UTC) - stated).total_seconds())
    if not named.tzinfo and apart_s <= 14 * 3600 + AGREEMENT_S:
        apart_s = abs(apart_s - ZONE_STEP_S * round(apart_s / ZONE_STEP_S))
    return apart_s > AGREEMENT_S


def _chunks(file: IO[bytes], trailer: bool) -> Iterator[tuple[bytes, bytes]]:
    file.seek(0)
    head = file.read(12)
    if head.startswith(WAV_MAGIC):
        yield from _wav_chunks(file, int.from_bytes(head[4:8], "little") + 8 if trailer else 0)
    elif head.startswith(b"fLaC"):
        file.seek(4)
        yield from _flac_chunks(file)


def _wav_chunks(file: IO[bytes], riff_end: int) -> Iterator[tuple[bytes, bytes]]:
    for _ in range(MAX_HEADER_CHUNKS):
        if len(head := file.read(8)) < 8:
            return
        name, size = struct.unpack("<4sI", head)
        end = file.tell() + size
        if name == b"data" and (not size or end + 8 > riff_end):
            return
        if name in CLOCK_CHUNKS:
            content = file.read(min(size, MAX_CHUNK_BYTES))
            if name != b"LIST" or content.startswith(b"INFO"):
                yield name, content
        file.seek(end)
        if size % 2 and file.read(1) != b"\0":  # some writers do not pad
            file.seek(end)


def _flac_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """`flac --keep-foreign-metadata` keeps each WAV chunk in a block; other encoders keep the comment."""
    for _ in range(MAX_HEADER_CHUNKS):
        if len(head := file.read(4)) < 4:
            return
        kind, content = head[0] & 0x7F, file.read(int.from_bytes(head[1:], "big"))
        if kind == FLAC_APPLICATION and content.startswith(b"riff"):
            yield content[4:8], content[12:]
        elif kind == FLAC_COMMENT:
            yield b"comment", content
        if head[0] & 0x80:
            return


def _harp_pieces(chunks: dict[bytes, bytes]) -> tuple[Piece, ...]:
    harp = chunks[b"harp"]
    pieces: list[Piece] = []
    try:
        sample_rate, frame_bytes = struct.unpack_from("<4xI4xH", chunks.get(b"fmt ", b""))
        (count,) = struct.unpack_from("<H", harp, HARP_COUNT)
        offset = 0
        for index in range(count):
            entry = HARP_PIECE.unpack_from(harp, HARP_TABLE + index * HARP_PIECE.size)
            year, month, day, hour, minute, second, milliseconds, size = entry
            time = datetime(2000 + year, month, day, hour, minute, second, 1000 * milliseconds, UTC)
            offset_s, offset = offset / (frame_bytes * sample_rate), offset + size
            expected = Clock(tuple(pieces[-1:])).time_at(offset_s)
            if not expected or abs((time - expected).total_seconds()) > HARP_TOLERANCE_S:
                pieces.append((offset_s, time))
    except (struct.error, ValueError, ZeroDivisionError):
        return ()
    return tuple(pieces)


def _header_time(chunks: dict[bytes, bytes]) -> datetime | None:
    times = []
    if found := AUDIOMOTH.search(chunks.get(b"LIST", b"") + chunks.get(b"comment", b"")):
        with suppress(ValueError, OtolithError):
            time = datetime.strptime(found[1].decode(), "%H:%M:%S %d/%m/%Y")
            times.append(time.replace(tzinfo=parse_zone(found[2].decode())))
    if found := GUANO.search(chunks.get(b"guan", b"")):
        with suppress(ValueError):
            times.append(datetime.fromisoformat(found[1].decode()))
    return next(filter(_is_plausible, times), None)


def _soundtrap_time(log: bytes, named: datetime | None) -> datetime | None:
    """Older logs write dates as the offloading computer does. The name settles day against month."""
    if not (found := SOUNDTRAP.search(log)):
        return None
    text, readings = found[1].decode("latin-1"), []
    with suppress(ValueError):
        readings.append(datetime.fromisoformat(text).replace(tzinfo=None))
    for form in SOUNDTRAP_FORMATS:
        with suppress(ValueError):
            readings.append(datetime.strptime(text, form))
    if named:
        readings.sort(key=lambda time: abs(time - named.replace(tzinfo=None)))
    return next((time.replace(tzinfo=UTC) for time in readings if _is_plausible(time)), None)
