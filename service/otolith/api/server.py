"""Running the service in this process."""

import signal
import socket
import sys

import uvicorn

from otolith.api.access import check_exposure, is_loopback
from otolith.api.connection import Connection
from otolith.api.engine import Engine
from otolith.api.logs import configure_logs, log
from otolith.api.service import create_service
from otolith.api.settings import Settings
from otolith.errors import OtolithError
from otolith.inference.workers import single_threaded_blas

# libuv accepts one connection from a listener in each turn of the loop, and under overload turns are long.
ACCEPTS_PER_TURN = 16


def run(settings: Settings, *, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C. The port opens only once the models are ready."""
    configure_logs(settings)
    family, address = _resolve(host, port)
    check_exposure(settings, address)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again after a clean stop
    engine = Engine(settings)
    config = uvicorn.Config(
        create_service(lambda: engine).to_asgi(),
        lifespan="on",
        http=Connection,
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=round(settings.idle_timeout_s) + 1,
        timeout_graceful_shutdown=settings.shutdown_timeout_s,
    )
    with single_threaded_blas:
        listener = _listen(family, address, port)
        port = listener.getsockname()[1]
        if not settings.auth and not is_loopback(address):
            log.warning("Authentication is off: anyone who can reach %s can use this server", address)
        models = ", ".join(f"{name} ({each.device})" for name, each in engine.classifiers.items())
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        log.info("Serving %s with %d thread(s) at %s", models, engine.cpu.threads, url)
        uvicorn.Server(config).run([listener, *(listener.dup() for _ in range(ACCEPTS_PER_TURN - 1))])


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return family, str(socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)[0][4][0])
    except (OSError, UnicodeError) as error:
        raise OtolithError(f"cannot listen on {host}: {error}") from None


def _listen(family: socket.AddressFamily, host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OtolithError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
