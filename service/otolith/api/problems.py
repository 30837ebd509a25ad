"""Failures as problem details, which are counted and logged as they are made."""

from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from otolith.api.engine import Engine
from otolith.api.logs import note
from otolith.api.schemas import PROBLEM_JSON, Problem
from otolith.errors import OtolithError, describe

HEADERS_OF_CAUSE = {
    "busy": {"retry-after": "1"},
    "idle": {"connection": "close"},
    "shutdown": {"retry-after": "1"},
    "unauthorized": {"www-authenticate": "Bearer"},
}


def report(engine: Engine, error: Exception) -> Problem:
    if isinstance(error, RequestValidationError):
        error = OtolithError(describe(error))
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        detail = f"{error.detail}: /openapi.json lists the routes"
        problem = Problem(title=status.phrase, status=status, detail=detail, cause=status.name.lower())
    else:
        assert isinstance(error, OtolithError)
        problem = Problem.from_error(error)
    engine.metrics.errors.labels(problem.cause).inc()
    note(cause=problem.cause, detail=problem.detail)
    return problem


def problem_response(engine: Engine, error: Exception) -> Response:
    problem = report(engine, error)
    headers = error.headers if isinstance(error, HTTPException) else HEADERS_OF_CAUSE.get(problem.cause)
    return Response(problem.model_dump_json(), problem.status, headers, PROBLEM_JSON)
