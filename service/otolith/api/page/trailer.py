"""A start time that lies after a WAV's audio, where /v1/classify, which streams, comes to it too late."""

import io
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from otolith.audio.clocks import read_clock
from otolith.audio.wav import WAV_MAGIC
from otolith.errors import OtolithError


class TrailerQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    header_bytes: int = Field(ge=0, description="How much of the body comes from before the data chunk.")
    filename: str = Field("", max_length=1024)


class Trailer(BaseModel):
    start_time: datetime | None = Field(description="Null unless it differs from the header's and name's.")


def read_trailer(wav_without_data: bytes, query: TrailerQuery) -> Trailer:
    if not wav_without_data.startswith(WAV_MAGIC):
        raise OtolithError("the body does not start with a WAV header", "not_audio")
    early, late = (
        read_clock(query.filename, io.BytesIO(content)).time_at(0)
        for content in (wav_without_data[: query.header_bytes], wav_without_data)
    )
    return Trailer(start_time=None if late == early else late)
