"""The service's log: a line of named fields for each request, as text or JSON."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from otolith.api.settings import Settings

log = logging.getLogger("otolith")
request_fields: ContextVar[dict[str, Any]] = ContextVar("request_fields")


def note(**fields: Any) -> None:
    """Add to every line that is logged for the present request."""
    request_fields.get({}).update(fields)


class TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value!r}" for name, value in request_fields.get({}).items())
        return f"{self.formatTime(record)} {record.levelname} {record.message}{fields}"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname, "message": record.getMessage()}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | request_fields.get({}))


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if settings.log_format == "json" else TextLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
