"""The routes, as a FastAPI app whose `state.engine` is set when the service starts."""

from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from otolith import DEFAULT_MODEL
from otolith.api.engine import Engine
from otolith.api.job import Job
from otolith.api.multipart import AUDIO_FIELD
from otolith.api.responses import NdjsonResponse, json_response, problem_response
from otolith.api.schemas import NDJSON, PROBLEM_JSON, ClassifyQuery, Models, Problem, ServedModel
from otolith.errors import OtolithError, describe
from otolith.inference.results import Classification

AUDIO = {"type": "string", "format": "binary"}
AUDIO_BODY = {
    "required": True,
    "description": "WAV, FLAC, AIFF or MP3: the raw body, whatever its content type, or a multipart field.",
    "content": {
        "application/octet-stream": {"schema": AUDIO},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {AUDIO_FIELD: AUDIO}, "required": [AUDIO_FIELD]}
        },
    },
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": f"With `Accept: {NDJSON}`: a `header` line, a `segment` per row, then an `end`.",
        "content": {NDJSON: {"schema": {"type": "string"}}},
    },
    **{
        status: {"description": text, "content": {PROBLEM_JSON: {"schema": Problem.model_json_schema()}}}
        for status, text in {
            "4XX": "The request cannot be used.",
            "5XX": "The server cannot serve it.",
        }.items()
    },
}


async def classify(request: Request, query: Annotated[ClassifyQuery, Query()]) -> Response:
    """Label a recording."""
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1:  # all but the last would be lost
            raise OtolithError(f"query.{name} is given more than once")
    streamed = NDJSON in request.headers.get("accept", "").lower()
    job = Job(request.app.state.engine, request, query, streamed=streamed)
    return NdjsonResponse(job) if streamed else await json_response(job)


async def models(request: Request) -> Models:
    """List the models, with their cards."""
    served = [
        ServedModel(
            name=name,
            version=each.card.version,
            classes=each.card.classes,
            device=each.device,
            card=each.card,
        )
        for name, each in request.app.state.engine.classifiers.items()
    ]
    return Models(default=DEFAULT_MODEL, models=served)


def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(
        generate_latest(request.app.state.engine.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )


def page() -> HTMLResponse:
    policy = {"content-security-policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(files("otolith.api").joinpath("page.html").read_bytes(), headers=policy)


def error_response(engine: Engine, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        detail = f"{error.detail}: /openapi.json lists the routes"
        problem = Problem(title=status.phrase, status=status, detail=detail, cause=status.name.lower())
        response = problem_response(engine, problem)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        error = OtolithError(describe(error))
    assert isinstance(error, OtolithError)
    return problem_response(engine, Problem.from_error(error))


def create_app() -> FastAPI:
    async def on_error(_: Request, error: Exception) -> Response:
        return error_response(app.state.engine, error)

    app = FastAPI(
        title="Otolith",
        version=version("otolith"),
        docs_url=None,  # both pages load scripts from other sites
        redoc_url=None,
        exception_handlers=dict.fromkeys([OtolithError, RequestValidationError, HTTPException], on_error),
        generate_unique_id_function=lambda route: route.name,
    )
    body = {"requestBody": AUDIO_BODY}
    app.post("/v1/classify", response_model=Classification, responses=RESPONSES, openapi_extra=body)(classify)
    app.get("/v1/models")(models)
    app.get("/metrics", response_class=Response)(metrics)
    app.get("/", include_in_schema=False)(page)
    return app
