"""The page's server. It listens on loopback, and answers only the page that it served itself."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, model_validator

from otolith.audio.blocks import MAX_SAMPLE_RATE
from otolith.errors import OtolithError, describe
from otolith.text import printable
from otolith_training.agile.clips import wav_bytes
from otolith_training.agile.desk import Desk
from otolith_training.agile.page import media
from otolith_training.agile.schemas import MapPoint, Marking, Mode, Overview, Session, Tile, Wanted

HOST = "127.0.0.1"
STATIC = Path(__file__).parent / "static"
HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
KEEP = {"cache-control": "private, max-age=86400"}  # addresses hold the run, so they never go stale


@dataclass
class Workspace:
    """The sounds on one page. A desk is opened when it is first asked for."""

    title: str
    sounds: Sequence[str]
    open_desk: Callable[[str], Desk]
    run: str = field(default_factory=lambda: secrets.token_urlsafe(9))
    """Rows are numbered afresh by each server, so a page from an earlier one must not label by them."""
    _desks: dict[int, Desk] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def desk(self, sound: int) -> Desk:
        if sound not in self._desks:
            with self._lock:
                if not 0 <= sound < len(self.sounds):
                    raise OtolithError(f"there is no sound {sound}")
                self._desks[sound] = self._desks.get(sound) or self.open_desk(self.sounds[sound])
        return self._desks[sound]

    @contextmanager
    def alone_at(self, sound: int) -> Iterator[Desk]:
        with self._lock:
            yield self.desk(sound)


class View(BaseModel):
    low_hz: float = Field(ge=0)
    high_hz: float = Field(le=MAX_SAMPLE_RATE / 2)
    flatten: bool = False
    playback: media.Playback = "shifted"

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if not self.high_hz >= self.low_hz + 1:
            raise ValueError("the band must end at least 1 Hz above its start")
        return self


def _workspace(request: Request, run: str) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    if run != workspace.run:
        raise HTTPException(409, "Otolith was restarted: reload this page")
    return workspace


Current = Annotated[Workspace, Depends(_workspace)]
Window = int | Literal["example"]
router = APIRouter(prefix="/api/{run}/{sound}")


@router.get("/overview")
def overview(workspace: Current, sound: int, mode: Mode | None = None) -> Overview:
    with workspace.alone_at(sound) as desk:
        return desk.overview(mode)


@router.post("/batch")
def batch(workspace: Current, sound: int, wanted: Wanted) -> list[Tile]:
    with workspace.alone_at(sound) as desk:
        return desk.tiles(desk.choose(wanted))


@router.post("/labels", status_code=204)
def label(workspace: Current, sound: int, marking: Marking) -> None:
    with workspace.alone_at(sound) as desk:
        desk.mark(marking)


@router.post("/undo")
def undo(workspace: Current, sound: int) -> list[Tile]:
    with workspace.alone_at(sound) as desk:
        return desk.undo()


@router.post("/map")
def draw_map(workspace: Current, sound: int) -> list[MapPoint]:
    with workspace.alone_at(sound) as desk:
        draw = desk.mapper()
    return draw()


@router.get("/windows/{window}/picture")
def picture(workspace: Current, sound: int, window: Window, view: Annotated[View, Query()]) -> Response:
    band_hz = view.low_hz, view.high_hz
    brightness = media.spectrogram(*_read(workspace.desk(sound), window), band_hz, flatten=view.flatten)
    return Response(media.png_bytes(brightness), headers=KEEP, media_type="image/png")


@router.get("/windows/{window}/sound")
def audio(workspace: Current, sound: int, window: Window, view: Annotated[View, Query()]) -> Response:
    played = media.audible(*_read(workspace.desk(sound), window), (view.low_hz, view.high_hz), view.playback)
    return Response(wav_bytes(played, media.PLAYBACK_RATE), headers=KEEP, media_type="audio/wav")


def _read(desk: Desk, window: Window) -> tuple[np.ndarray, int]:
    clip = desk.example() if isinstance(window, str) else desk.windows.clip(desk.checked(window))
    return clip.read()


def is_own_request(request: Request) -> bool:
    """The Host check defeats DNS rebinding, and the others a request from another site. Any port will do,
    so that the page works through an SSH tunnel."""
    host = request.headers.get("host", "")
    return (
        host.partition(":")[0] in (HOST, "localhost")
        and request.headers.get("origin", f"http://{host}") == f"http://{host}"
        and request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.workspace = workspace

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if not is_own_request(request):
            return _problem(403, "this server answers only its own page: paste its address into the browser")
        response = await proceed(request)
        response.headers.update(HEADERS)
        response.headers.setdefault("cache-control", "no-store")
        return response

    @app.get("/api/session")
    def session() -> Session:
        return Session(run=workspace.run, title=printable(workspace.title), sounds=list(workspace.sounds))

    app.exception_handler(OtolithError)(lambda _, error: _problem(400, str(error)))
    app.exception_handler(RequestValidationError)(lambda _, error: _problem(422, describe(error)))
    app.include_router(router)
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app


def serve(workspace: Workspace, port: int, browser: bool) -> None:
    """Serve until Ctrl-C. The first sound is opened beforehand, so that a fault shows in the terminal."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise OtolithError(
            f"cannot listen on port {port} ({error.strerror}): choose another --port"
        ) from None
    with listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        workspace.desk(0)
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"The page is at {url}\nEvery label is saved at once. Press Ctrl-C to stop.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(
            create_app(workspace), lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=2
        )
        uvicorn.Server(config).run([listener])


def _problem(status: int, detail: str) -> Response:
    return JSONResponse(
        {"status": status, "detail": printable(detail)}, status, media_type="application/problem+json"
    )
