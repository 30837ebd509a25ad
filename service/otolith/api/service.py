"""The BentoML service, which gives the routes their life cycle and health checks."""

import asyncio
import signal
from collections.abc import Callable
from types import FrameType
from typing import Any

import bentoml
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from otolith.api.collector import collect_in_lulls
from otolith.api.engine import Engine
from otolith.api.gateway import Gateway
from otolith.api.routes import create_app


def create_service(load_engine: Callable[[], Engine]) -> bentoml.Service[Any]:
    routes = create_app()

    class GatedService(bentoml.Service[Any]):
        def to_asgi(self, is_main: bool = True) -> Any:
            app: Any = super().to_asgi(is_main=False)  # the main app's page loads scripts from other sites
            # This replaces BentoML's middleware, whose timeout has no switch and cuts off long uploads.
            paths = set(routes.openapi()["paths"])
            app.user_middleware = [Middleware(Gateway, lambda: routes.state.engine, paths)]
            app.add_exception_handler(HTTPException, routes.exception_handlers[HTTPException])
            return app

    @bentoml.service(
        name="otolith",
        service_class=GatedService,
        metrics={"enabled": False},  # they are labelled by raw path, so they grow without limit
    )
    @bentoml.asgi_app(routes)
    class Otolith:
        def __init__(self) -> None:
            self.engine = routes.state.engine = load_engine()

        @bentoml.on_startup
        async def time_the_collector(self) -> None:
            collect_in_lulls(is_busy=lambda: bool(self.engine.cpu.short))

        @bentoml.on_startup
        async def end_streams_on_signals(self) -> None:
            for number in (signal.SIGTERM, signal.SIGINT):
                _also_on_signal(number, self.engine.stop)

    service: Any = Otolith
    return service


def _also_on_signal(number: int, callback: Callable[[], None]) -> None:
    """Add to the server's own handler, which waits for open connections to close."""
    loop, previous = asyncio.get_running_loop(), signal.getsignal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(callback)
        if callable(previous):
            previous(number, frame)

    signal.signal(number, handle)
