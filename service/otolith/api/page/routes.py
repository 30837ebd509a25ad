"""The page's routes."""

from fastapi import APIRouter, Request, Response

from otolith.api.page.assets import asset_response

router = APIRouter()


@router.get("/", include_in_schema=False)
async def page(request: Request) -> Response:
    return await static(request, "index.html")


@router.get("/static/{name}", include_in_schema=False)
async def static(request: Request, name: str) -> Response:
    return asset_response(name, request.headers.get("if-none-match"))
