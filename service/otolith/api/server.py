"""Running the service in this process."""

import ipaddress
import logging
import signal
import socket
import sys

import uvicorn

from otolith.api.engine import Engine
from otolith.api.service import create_service
from otolith.api.settings import Settings
from otolith.errors import OtolithError
from otolith.inference.workers import single_threaded_blas

log = logging.getLogger("otolith")


def run(settings: Settings, *, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C. The port opens only once the models are ready."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again after a clean stop
    engine = Engine(settings)
    config = uvicorn.Config(
        create_service(lambda: engine).to_asgi(),
        lifespan="on",
        http="h11",  # httptools refuses an upload that offers to upgrade to HTTP/2, as Java's client does
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=round(settings.idle_timeout_s) + 1,
        timeout_graceful_shutdown=settings.shutdown_timeout_s,
    )
    with _listen(host, port) as listener, single_threaded_blas:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            log.warning("There is no authentication: anyone who can reach %s can use this server", address)
        models = ", ".join(f"{name} ({each.device})" for name, each in engine.classifiers.items())
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        log.info("Serving %s with %d thread(s) at %s", models, engine.workers.threads, url)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise OtolithError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
