"""The choices that a caller makes for one recording."""

from datetime import datetime
from typing import Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from otolith.errors import OtolithError, describe
from otolith.inference.card import Card, Probability

MIN_HOP_S, MAX_HOP_S = 0.01, 86_400
YEARS = range(1900, 2200)
PROBABILITIES = TypeAdapter(list[Probability])

Threshold = float | list[float] | dict[str, float] | str


class OptionValues(TypedDict, total=False):
    channel: int | None
    hop_s: float | None
    threshold: Threshold | None
    start_time: datetime | str | None


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    channel: int | None = Field(None, ge=1, description="One channel, from 1. By default, each of them.")
    hop_s: float | None = Field(
        None, ge=MIN_HOP_S, le=MAX_HOP_S, description="Seconds between segments. By default, one window."
    )
    threshold: Threshold | None = None
    start_time: datetime | None = Field(None, description="ISO 8601 with a zone: 2024-05-01T12:00:00Z.")

    @field_validator("start_time", mode="before")
    @classmethod
    def _parse_time(cls, value: Any) -> Any:
        """Pydantic would take digits, as in a recorder's file name, for Unix time."""
        try:
            time = datetime.fromisoformat(value) if isinstance(value, str) else value
        except ValueError:
            raise ValueError(
                f"{value!r} is not ISO 8601, such as 2024-05-01T12:00:00Z (in a URL, write + as %2B)"
            ) from None
        if time is not None and not (isinstance(time, datetime) and time.year in YEARS):
            raise ValueError(f"must be a date and time in the years {YEARS[0]} to {YEARS[-1]}")
        return time


def parse_options(values: OptionValues) -> Options:
    try:
        return Options.model_validate(values)
    except ValidationError as error:
        raise OtolithError(describe(error)) from None


def resolve_thresholds(threshold: Threshold | None, card: Card) -> list[float]:
    """One threshold for each class, from one value, a list, or values for some classes by name.

    As text, these are `0.5`, `0.5,0.9,...` and `clicks=0.5,vessel=0.9`.
    """
    given: Any = {} if threshold is None else threshold
    if isinstance(given, str):
        parts = [part.rpartition("=") for part in given.split(",")]
        given = {name.strip(): value for name, _, value in parts} if "=" in given else given.split(",")
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in card.classes]:
            raise OtolithError(
                f"threshold: {unknown[0]!r} is not one of the classes {', '.join(card.classes)}"
            )
        given = list((dict(zip(card.classes, card.thresholds, strict=True)) | given).values())
    values = given if isinstance(given, list) else [given]
    if len(values) not in (1, len(card.classes)):
        raise OtolithError(f"threshold: {len(values)} values were given for {len(card.classes)} classes")
    try:
        return PROBABILITIES.validate_python(values * (len(card.classes) // len(values)))
    except ValidationError as error:
        raise OtolithError(f"threshold: {error.errors()[0]['input']!r} is not a number from 0 to 1") from None
