"""The page's routes."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from otolith.api.page.assets import asset_response
from otolith.api.page.export import MAX_BODY_BYTES, MEMORY_PER_BODY_BYTE, ExportQuery, export_text
from otolith.api.page.layout import MAX_HEAD_BYTES, Layout, find_layout
from otolith.api.page.samples import SamplesQuery, SamplesResponse
from otolith.api.page.trailer import Trailer, TrailerQuery, read_trailer
from otolith.api.schemas import PROBLEMS
from otolith.api.upload import READ_AHEAD_BYTES, read_body

BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
CLASSIFICATION = {"application/json": {"schema": {"$ref": "#/components/schemas/Classification"}}}

Result = TypeVar("Result")

router = APIRouter(responses=PROBLEMS)


def _body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


@router.get("/", include_in_schema=False)
async def page(request: Request) -> Response:
    return await static(request, "index.html")


@router.get("/static/{name}", include_in_schema=False)
async def static(request: Request, name: str) -> Response:
    return asset_response(name, request.headers.get("if-none-match"))


@router.post("/v1/export", response_class=PlainTextResponse, openapi_extra=_body(CLASSIFICATION))
async def export(request: Request, query: Annotated[ExportQuery, Query()]) -> Response:
    """Write a reply of /v1/classify as a CSV, Raven or Audacity file."""
    text = await _from_body(
        request, lambda body: export_text(body, query), MAX_BODY_BYTES, MEMORY_PER_BODY_BYTE
    )
    return PlainTextResponse(text, headers={"x-content-type-options": "nosniff"})


@router.post("/v1/page/layout", openapi_extra=_body(BYTES))
async def layout(request: Request, filename: Annotated[str, Query(max_length=1024)] = "") -> Layout:
    """From the first bytes of a recording, say where its samples lie."""
    return await _from_body(request, lambda head: find_layout(head, filename), MAX_HEAD_BYTES, 2)


@router.post("/v1/page/trailer", openapi_extra=_body(BYTES))
async def trailer(request: Request, query: Annotated[TrailerQuery, Query()]) -> Trailer:
    """From a WAV with its data chunk cut out, read a start time that comes after the audio."""
    return await _from_body(request, lambda body: read_trailer(body, query), 2 * MAX_HEAD_BYTES, 3)


@router.post(
    "/v1/page/samples",
    response_class=Response,
    responses={200: {"content": BYTES}},
    openapi_extra=_body(BYTES),
)
async def samples(request: Request, query: Annotated[SamplesQuery, Query()]) -> Response:
    """Decode one channel of a compressed recording to little-endian float32."""
    return SamplesResponse(request, query)


async def _from_body(
    request: Request, function: Callable[[bytes], Result], limit_bytes: int, memory_per_byte: int
) -> Result:
    engine = request.app.state.engine
    size = min(limit_bytes, int(request.headers.get("content-length", limit_bytes)))
    long = size > READ_AHEAD_BYTES
    with engine.admission.admit(reserve_bytes=memory_per_byte * size, long=long):
        return await engine.run(function, await read_body(request, limit_bytes), long=long)
