"""What a desk is asked, and what it answers. A window is named by its row, never by a path."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from otolith_training.agile.choices import HeadName, Metric, Ratio, Strategy
from otolith_training.agile.estimates import Findings
from otolith_training.agile.labels import Answer

LARGEST_BATCH = 200

Mode = Literal["train", "days", "review"]
Source = Strategy | Answer | Literal["similar", "strongest", "days", "review"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Training(Request):
    head: HeadName = "default"
    ratio: Ratio | None = None


class Wanted(Request):
    """A batch. An answer as its `source` asks for the windows that were given that answer."""

    source: Source
    count: int = Field(20, ge=1, le=LARGEST_BATCH)
    logit: float | None = None
    window: int | None = None
    """What `similar` windows are to resemble; by default, the example."""
    metric: Metric = "cosine"
    day: int | None = None
    skip: list[int] = Field([], max_length=100_000)
    """Windows that were shown before."""
    train: Training | None = None
    """Train on the labels first."""


class Marking(Request):
    windows: list[int] = Field(min_length=1, max_length=LARGEST_BATCH)
    answer: Answer
    review: bool = False


class Tile(BaseModel):
    window: int
    recording: str
    channel: int
    start_s: float
    end_s: float
    score: float
    answer: Answer | None
    note: str = ""


class Session(BaseModel):
    run: str
    title: str
    sounds: list[str]


class Histogram(BaseModel):
    """Of logits."""

    edges: list[float]
    counts: list[int]
    targets: list[float]
    others: list[float]


class CurvePoint(BaseModel):
    labels: int
    average_precision: float


class Day(BaseModel):
    name: str
    status: Literal["confirmed", "waiting", "unsure", "rejected", "quiet"]
    detections: int


class Overview(BaseModel):
    modes: list[Mode]
    band_hz: tuple[float, float]
    answers: dict[Answer, int]
    reviewed: int
    threshold: float
    histogram: Histogram
    findings: Findings | None = None
    notice: str = ""
    advice: str = ""
    training: Training | None = None
    trained_on: str = ""
    curve: list[CurvePoint] = []
    days: list[Day] = []


class MapPoint(BaseModel):
    window: int
    x: float
    y: float
    score: float
    answer: Answer | None
