"""The routes, as a FastAPI app whose `state.engine` is set when the service starts."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from otolith import DEFAULT_MODEL
from otolith.api import page
from otolith.api.job import Job
from otolith.api.multipart import AUDIO_FIELD
from otolith.api.problems import problem_response
from otolith.api.responses import NdjsonResponse, json_response
from otolith.api.schemas import AFTER_UPLOAD, NDJSON, PROBLEMS, ClassifyQuery, Models, ServedModel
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
    **PROBLEMS,
}


async def classify(request: Request) -> Response:
    """Label a recording."""
    query = _parse_query(request.query_params)
    streamed = NDJSON in request.headers.get("accept", "").lower()
    job = Job(request.app.state.engine, request, query, streamed=streamed)
    return NdjsonResponse(job, held=_is_half_duplex(request, job)) if streamed else await json_response(job)


def _parse_query(given: QueryParams) -> ClassifyQuery:
    """FastAPI's own way inspects each field's type anew, which takes a tenth of a short request."""
    for name in given:
        if len(given.getlist(name)) > 1:  # all but the last would be lost
            raise OtolithError(f"query.{name} is given more than once")
    try:
        return ClassifyQuery.model_validate(dict(given))
    except ValidationError as error:
        raise OtolithError(describe(error, within="query")) from None


def _is_half_duplex(request: Request, job: Job) -> bool:
    """Most proxies stall or damage an upload once its reply begins, so a finite one is heard out first."""
    is_proxied = any(name in request.headers for name in ("forwarded", "via", "x-forwarded-for"))
    return AFTER_UPLOAD in request.headers.get("prefer", "") or (is_proxied and job.upload.size is not None)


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


def create_app() -> FastAPI:
    async def on_error(_: Request, error: Exception) -> Response:
        return problem_response(app.state.engine, error)

    app = FastAPI(
        title="Otolith",
        version=version("otolith"),
        docs_url=None,  # both pages load scripts from other sites
        redoc_url=None,
        exception_handlers=dict.fromkeys([OtolithError, RequestValidationError, HTTPException], on_error),
        generate_unique_id_function=lambda route: route.name,
    )
    fields = ClassifyQuery.model_json_schema()["properties"]
    parameters = [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in fields.items()
    ]
    body = {"requestBody": AUDIO_BODY, "parameters": parameters}
    app.post("/v1/classify", response_model=Classification, responses=RESPONSES, openapi_extra=body)(classify)
    app.get("/v1/models", responses=PROBLEMS)(models)
    app.get("/metrics", response_class=PlainTextResponse, responses=PROBLEMS)(metrics)
    app.include_router(page.router)
    document = app.openapi()  # FastAPI keeps it; the gateway, not a dependency, checks the token
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    return app
