"""Who may use the service."""

import hashlib
import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from otolith.api.settings import Settings
from otolith.errors import OtolithError

OPEN_PATHS = {"/", "/livez", "/readyz", "/healthz", "/openapi.json"}
OPEN_FOLDER = "/static/"
REMEDY = "set OTOLITH_TOKEN to a secret of 16 or more characters, or OTOLITH_AUTH=off to let anyone in"


def check_exposure(settings: Settings, address: str) -> None:
    if settings.auth and not settings.tokens and not is_loopback(address):
        raise OtolithError(f"{address} can be reached from other machines: {REMEDY}", "forbidden")


def is_loopback(address: str) -> bool:
    ip = _as_ip(address)
    return bool(ip and (getattr(ip, "ipv4_mapped", None) or ip).is_loopback)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._digests = [_digest(token) for token in settings.tokens]
        self._own_names = {"localhost", socket.gethostname().lower()}

    def check(self, scope: Scope, headers: Headers) -> None:
        if not self._settings.auth or scope["path"] in OPEN_PATHS or scope["path"].startswith(OPEN_FOLDER):
            return
        if self._digests:
            self._check_token(headers.get("authorization", ""))
        else:
            self._check_local(headers)

    def _check_token(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise OtolithError("this server needs the header Authorization: Bearer TOKEN", "unauthorized")
        # Digests are of one length, and all are compared, so the time taken says nothing about a token.
        given = _digest(token.strip())
        if not sum(hmac.compare_digest(given, digest) for digest in self._digests):
            raise OtolithError("the bearer token is not one of this server's", "unauthorized")

    def _check_local(self, headers: Headers) -> None:
        """A web site can reach loopback through a visitor's browser, also by pointing its own name there."""
        host = headers.get("host", "localhost")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not (name in self._own_names or name.endswith(".localhost") or _as_ip(name)):
            raise OtolithError(f"to be called as {host!r}, this server must {REMEDY}", "forbidden")
        if headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise OtolithError(f"to be called from another site, this server must {REMEDY}", "forbidden")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _as_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
