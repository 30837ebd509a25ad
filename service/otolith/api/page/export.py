"""A classification that a client sends back, written as `otolith classify` would write it."""

import io
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from otolith.audio.blocks import MAX_CHANNELS, MAX_SAMPLE_RATE
from otolith.audio.flags import Flag
from otolith.errors import OtolithError, describe
from otolith.inference.card import Probability
from otolith.inference.formats import WRITERS
from otolith.inference.results import Classification, Segment

MAX_BODY_BYTES = 16 << 20
MAX_TEXT_CHARACTERS = 32 << 20
MEMORY_PER_BODY_BYTE = 24

Seconds = Annotated[float, Field(ge=0, le=1e10)]


class ExportQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["csv", "raven", "audacity"]
    filename: str = Field("", max_length=1024, description="Written where the command line writes the path.")


class GivenSegment(Segment):
    channel: int = Field(ge=1, le=MAX_CHANNELS)
    start_s: Seconds
    end_s: Seconds
    time: AwareDatetime | None
    scores: list[Probability | None] = Field(fail_fast=True)
    labels: list[Literal[0, 1] | None] = Field(fail_fast=True)
    flags: list[Flag] = Field(fail_fast=True)

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        """Python that runs for each row also lets other threads have the interpreter during a long table."""
        if len(self.labels) != len(self.scores):
            raise ValueError("each score needs a label")
        return self


class GivenClassification(Classification):
    """The writers trust the classifier's rows. A client's have to be checked."""

    classes: list[str] = Field(min_length=1, fail_fast=True)
    segments: list[GivenSegment] = Field(fail_fast=True)  # type: ignore[assignment]
    warnings: list[str] = Field(fail_fast=True)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if not 0 < self.audio.sample_rate <= MAX_SAMPLE_RATE:
            raise ValueError(f"the sample rate must be from 1 to {MAX_SAMPLE_RATE} Hz")
        if any(len(row.scores) != len(self.classes) for row in self.segments):
            raise ValueError("each segment needs a score for each class")
        return self


class BoundedText(io.StringIO):
    """Names are repeated on every line, so a small request could ask for a huge reply."""

    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_TEXT_CHARACTERS:
            raise OtolithError(
                f"the table is over {MAX_TEXT_CHARACTERS} characters: use otolith classify", "too_large"
            )
        return super().write(text)


def export_text(body: bytes, query: ExportQuery) -> bytes:
    try:
        result = GivenClassification.model_validate_json(body)
    except ValidationError as error:
        raise OtolithError(f"the body is not a reply of /v1/classify: {describe(error):.500}") from None
    out = BoundedText()
    WRITERS[query.format]([(query.filename, result)], out)
    return out.getvalue().encode()
