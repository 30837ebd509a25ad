"""What a classification returns, through every interface."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from otolith.audio.flags import Flag

SCORE_DECIMALS = 6


class ModelId(BaseModel):
    name: str
    version: str


class Audio(BaseModel):
    """The recording as it was given, before resampling."""

    sample_rate: int
    channels: int
    duration_s: float | None = Field(description="Null until the recording has ended.")
    start_time: datetime | None = Field(description="UTC; null unless the start and its zone are known.")


class Segment(BaseModel):
    """One window of one channel. Scores and labels follow the order of `classes`."""

    channel: int = Field(description="Numbered from 1.")
    start_s: float
    end_s: float
    time: datetime | None = Field(description="The segment's start in UTC, if the recording's is known.")
    scores: list[float | None] = Field(description="0 to 1; null where the bandwidth cannot carry the class.")
    labels: list[Literal[0, 1] | None] = Field(description="1 where the score reaches the threshold.")
    flags: list[Flag]


class Latency(BaseModel):
    """Milliseconds. Stages are summed over threads, so together they can exceed the elapsed `total`."""

    decode: float
    frontend: float
    inference: float
    total: float


class Header(BaseModel):
    model: ModelId
    classes: list[str]
    audio: Audio


class Classification(Header):
    segments: list[Segment]
    latency_ms: Latency
    warnings: list[str]
