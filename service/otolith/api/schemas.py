"""The parts of the HTTP contract that the Python API does not share."""

from http import HTTPStatus
from typing import Any, Literal

from pydantic import BaseModel, Field

from otolith import DEFAULT_MODEL
from otolith.errors import Cause, OtolithError
from otolith.inference import Device
from otolith.inference.card import Card
from otolith.inference.options import Options
from otolith.inference.results import Header, Latency

NDJSON = "application/x-ndjson"
AFTER_UPLOAD = "reply-after-upload"  # in a Prefer header
PROBLEM_JSON = "application/problem+json"
STATUS_OF_CAUSE: dict[Cause, int] = {
    "bad_multipart": 400,
    "disconnected": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "unknown_model": 404,
    "idle": 408,
    "too_large": 413,
    "not_audio": 415,
    "busy": 429,
    "bad_bundle": 500,
    "internal": 500,
    "shutdown": 503,
    "no_space": 507,
}


class ClassifyQuery(Options):
    model: str = Field(DEFAULT_MODEL, max_length=255, description="A name from /v1/models.")
    threshold: str | None = Field(
        None, description="For all classes (0.7), for each in order (0.7,0.5,...) or for some (clicks=0.7)."
    )
    filename: str = Field(
        "", max_length=1024, description="Names the upload, and gives its start if it marks a time and zone."
    )
    deployment: str = Field("", max_length=128, description="Names the mooring in logs and metrics.")


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    cause: str = Field(description="The cause in a word, for programs.")

    @classmethod
    def from_error(cls, error: OtolithError) -> "Problem":
        status = HTTPStatus(STATUS_OF_CAUSE.get(error.cause, 422))
        return cls(title=status.phrase, status=status, detail=str(error), cause=error.cause)


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"description": text, "content": {PROBLEM_JSON: {"schema": Problem.model_json_schema()}}}
    for status, text in {"4XX": "The request cannot be used.", "5XX": "The server cannot serve it."}.items()
}


class HeaderLine(Header):
    type: Literal["header"] = "header"


class EndLine(BaseModel):
    type: Literal["end"] = "end"
    status: Literal["complete", "shutdown", "error"]
    analysed_s: float = Field(description="The audio that the rows cover.")
    resume_s: float | None = Field(None, description="Unless complete: the start of the next segment.")
    latency_ms: Latency
    warnings: list[str]
    error: Problem | None = None


class ServedModel(BaseModel):
    name: str
    version: str
    classes: list[str]
    device: Device
    card: Card


class Models(BaseModel):
    default: str
    models: list[ServedModel]
