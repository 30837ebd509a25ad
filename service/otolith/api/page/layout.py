"""Where a WAV's samples lie, so that a browser can read any stretch of it without parsing a header."""

from pydantic import BaseModel, Field

from otolith.audio.decoder import SIGNATURE_BYTES, identify
from otolith.audio.wav import MAX_HEADER_BYTES, parse_header

MAX_HEAD_BYTES = MAX_HEADER_BYTES + 64


class Pcm(BaseModel):
    sample_rate: int
    channels: int
    frame_bytes: int
    sample_type: str = Field(description="A NumPy type. Samples of 3 bytes are given as <i4.")
    data_offset: int
    data_bytes: int | None = Field(description="As declared. Null or 0 means up to the end of the file.")


class Layout(BaseModel):
    complete: bool = Field(description="False if the header goes on beyond the bytes that were sent.")
    pcm: Pcm | None = Field(None, description="Null for anything but an uncompressed WAV.")


def find_layout(head: bytes, name: str) -> Layout:
    if identify(head[:SIGNATURE_BYTES], name) != "wav":
        return Layout(complete=True)
    header = parse_header(head)
    pcm = Pcm.model_validate(header, from_attributes=True) if header and header.sample_type else None
    return Layout(complete=header is not None, pcm=pcm)
