"""What only the people who moored a recorder know: where, when, and how its clock was set."""

import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from otolith.audio.name_times import compile_pattern, parse_zone
from otolith.errors import OtolithError, describe
from otolith.inference.options import YEARS


class Deployment(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    name: str = Field("", max_length=128)
    site: str = ""
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    zone: str | None = None
    """That of the recorder's clock, for times that mark none."""
    name_pattern: str | None = None
    in_water: datetime | None = None
    out_of_water: datetime | None = None
    skip_s: float = Field(0, ge=0)

    @field_validator("zone", "name_pattern")
    @classmethod
    def _check_text(cls, text: str | None, info: Any) -> str | None:
        try:
            if text:
                (parse_zone if info.field_name == "zone" else compile_pattern)(text)
        except OtolithError as error:
            raise ValueError(str(error)) from None
        return text or None

    @field_validator("in_water", "out_of_water", mode="before")
    @classmethod
    def _parse_time(cls, value: Any) -> datetime | None:
        """Field notes are often in ship's time, so the recorder's zone is not assumed."""
        if value in (None, ""):
            return None
        time = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if not isinstance(time, datetime) or time.utcoffset() is None or time.year not in YEARS:
            raise ValueError(f"{value} must be a date and time with a zone, such as 2024-05-01T12:00:00Z")
        return time.astimezone(UTC)

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.in_water and self.out_of_water and self.out_of_water <= self.in_water:
            raise ValueError("out_of_water must be later than in_water")
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude must be given together")
        return self

    def updated(self, values: dict[str, Any]) -> "Deployment":
        try:
            return Deployment.model_validate(dict(self) | values)
        except ValidationError as error:
            raise OtolithError(describe(error)) from None


def read_deployment(path: Path) -> Deployment:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
        if not values:
            raise OtolithError("the file is empty")
        if unknown := [key for key in values if key not in Deployment.model_fields]:
            raise OtolithError(f"{unknown[0]!r} is not one of {', '.join(Deployment.model_fields)}")
        return Deployment().updated(values)
    except UnicodeDecodeError:
        raise OtolithError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise OtolithError(f'{path} is not TOML, with lines such as zone = "UTC": {error}') from None
    except OtolithError as error:
        raise OtolithError(f"{path}: {error}") from None
