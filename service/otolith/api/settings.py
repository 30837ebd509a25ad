"""The service's settings. Each can be set in the environment, as OTOLITH_ and its name in capitals."""

from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from otolith.errors import OtolithError, describe
from otolith.inference import Device


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OTOLITH_", env_ignore_empty=True, frozen=True)

    models: Path | None = None
    threads: PositiveInt | None = None
    device: Device = "auto"
    idle_timeout_s: PositiveFloat = 60
    shutdown_timeout_s: PositiveInt = 25
    max_upload_bytes: PositiveInt = 16 << 30
    max_channels: PositiveInt = 64
    max_json_segments: PositiveInt = 250_000
    max_unread_bytes: PositiveInt = 64 << 20
    max_deployment_names: NonNegativeInt = 1000


def load_settings(**given: Any) -> Settings:
    """The environment's settings, overridden by those given that are not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise OtolithError(f"an OTOLITH_ setting is wrong: {describe(error)}") from None
