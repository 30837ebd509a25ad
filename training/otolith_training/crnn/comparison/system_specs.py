"""The systems to compare, as they are written on the command line: `compact,cmlc:width=0.25:steps=500`."""

from collections.abc import Iterable
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from otolith.errors import OtolithError, describe
from otolith_training.crnn.settings import Precision, RecipeName, System, TrainSettings


class _Spec(BaseModel):
    """Only the fields that are given take effect."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    system: System
    recipe: RecipeName | None = None
    width: float | None = Field(None, gt=0)
    epochs: int | None = Field(None, ge=1)
    steps: int | None = Field(None, ge=1)
    pretrain_steps: int | None = Field(None, ge=0)
    simulation: bool | None = None
    precision: Precision | None = None
    seed: int | None = Field(None, ge=0)


def parse_systems(texts: Iterable[str], shared: TrainSettings) -> dict[str, TrainSettings]:
    """Each system's name, and the shared settings with its own changes."""
    names = [name for text in texts for name in text.replace(",", " ").split()]
    if not names:
        raise OtolithError("--systems names no system.")
    return {name: _settings(name, shared) for name in names}


def _settings(name: str, shared: TrainSettings) -> TrainSettings:
    system, *changes = name.split(":")
    fields = {key.replace("-", "_"): value for key, _, value in (change.partition("=") for change in changes)}
    try:
        given = _Spec.model_validate({**fields, "system": system}).model_dump(exclude_unset=True)
    except ValidationError as error:
        known = ", ".join(key for key in _Spec.model_fields if key != "system")
        raise OtolithError(
            f"--systems {name}: {describe(error)}. Write SYSTEM or SYSTEM:KEY=VALUE; the keys are {known}."
        ) from None
    # Steps outrank epochs, so shared steps must not hide a system's own epochs.
    if "epochs" in given:
        given.setdefault("steps", None)
    return replace(shared, **given)
