"""Failures that a user can put right. Their messages are shown as they are, without a traceback."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fastapi.exceptions import RequestValidationError
    from pydantic import ValidationError

Cause = Literal[
    "bad_bundle",
    "bad_header",
    "bad_multipart",
    "bad_samples",
    "busy",
    "disconnected",
    "forbidden",
    "idle",
    "internal",
    "invalid_request",
    "no_audio",
    "no_space",
    "not_audio",
    "out_of_range",
    "shutdown",
    "too_large",
    "unauthorized",
    "unknown_channel",
    "unknown_model",
    "unreadable",
]


class OtolithError(Exception):
    """Bad input or settings. The message names the cause and, where there is one, the fix.

    `cause` is the same in a word, for programs and metrics.
    """

    def __init__(self, message: str, cause: Cause = "invalid_request") -> None:
        super().__init__(message)
        self.cause = cause


def describe(error: "ValidationError | RequestValidationError", *, within: str = "") -> str:
    """Pydantic's findings on one line."""
    findings = (
        [".".join([within, *map(str, item["loc"])]).strip("."), item["msg"]] for item in error.errors()
    )
    return "; ".join(": ".join(filter(None, parts)) for parts in findings).replace("Value error, ", "")
