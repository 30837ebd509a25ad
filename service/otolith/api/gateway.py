"""What every request passes through: it is given an id, let in or not, timed, counted and logged."""

import logging
import re
from collections.abc import Callable
from time import perf_counter
from uuid import uuid4

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otolith.api.engine import Engine
from otolith.api.logs import log, note, request_fields
from otolith.api.problems import problem_response
from otolith.errors import OtolithError

REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
POLLED = {"/livez", "/readyz", "/metrics"}
OTHER_ROUTES = "(other)"


class Gateway:
    def __init__(self, app: ASGIApp, engine: Callable[[], Engine], paths: set[str]) -> None:
        self._app, self._engine, self._routes = app, engine, paths | POLLED

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        engine, headers, started = self._engine(), Headers(scope=scope), perf_counter()
        given_id = headers.get("x-request-id", "")
        request_id = given_id if REQUEST_ID.fullmatch(given_id) else uuid4().hex
        route = scope["path"] if scope["path"] in self._routes else OTHER_ROUTES
        fields = {"request_id": request_id, "method": scope["method"], "route": route, "status": 500}

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"] = message["status"]
                reply = MutableHeaders(scope=message)
                timings = [*reply.getlist("server-timing"), f"total;dur={_ms_since(started)}"]
                reply.update({"x-request-id": request_id, "server-timing": ", ".join(timings)})
                if message["status"] >= 400 and "expect" in headers:  # its body may or may not follow
                    reply["connection"] = "close"
            await send(message)

        outer = request_fields.set(fields)
        try:
            try:
                engine.access.check(scope, headers)
                if scope["method"] == "POST":  # before any routing, as refusals are most of an overload
                    await engine.admission.let_in()
                app = self._app
            except OtolithError as error:
                app = problem_response(engine, error)
            await app(scope, receive, send_marked)
        finally:
            engine.metrics.requests.labels(route, fields["status"]).inc()
            note(duration_ms=_ms_since(started))
            if fields["status"] != 200 or route not in POLLED:
                log.log(logging.WARNING if "cause" in fields else logging.INFO, "request")
            request_fields.reset(outer)


def _ms_since(started: float) -> float:
    return round(1000 * (perf_counter() - started), 3)
