"""The service's settings. Each can be set in the environment, as OTOLITH_ and its name in capitals."""

from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from otolith.errors import OtolithError, describe
from otolith.inference import Device

MIN_TOKEN_LENGTH = 16


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="OTOLITH_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    models: Path | None = None
    threads: PositiveInt | None = None
    device: Device = "auto"
    token: SecretStr = SecretStr("")
    auth: bool = True
    log_format: Literal["text", "json"] = "text"
    idle_timeout_s: PositiveFloat = 60
    shutdown_timeout_s: PositiveInt = 25
    max_queue: PositiveInt | None = None
    max_streams: PositiveInt = 1000
    max_buffer_bytes: PositiveInt = 4 << 30
    max_spool_bytes: PositiveInt = 64 << 30
    max_upload_bytes: PositiveInt = 16 << 30
    max_channels: PositiveInt = 64
    max_json_segments: PositiveInt = 250_000
    max_unread_bytes: PositiveInt = 64 << 20
    max_deployment_names: NonNegativeInt = 1000

    @property
    def tokens(self) -> list[str]:
        return split_tokens(self.token.get_secret_value())

    @field_validator("token")
    @classmethod
    def _check_tokens(cls, value: SecretStr) -> SecretStr:
        for token in split_tokens(value.get_secret_value()):
            if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
                raise ValueError(f"each token needs {MIN_TOKEN_LENGTH} or more characters, all ASCII")
        return value


def split_tokens(text: str) -> list[str]:
    return text.replace(",", " ").split()


def load_settings(**given: Any) -> Settings:
    """The environment's settings, overridden by those given that are not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise OtolithError(f"an OTOLITH_ setting is wrong: {describe(error)}") from None
