"""Keeps out web pages and callers with no key."""

import hashlib
import hmac
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi.security.utils import get_authorization_scheme_param
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from pcd.errors import quote
from pcd.server.replies import Refusal, refuse
from pcd.server.settings import Settings


class Guard:
    """ASGI middleware. Every path but those in `public` needs a key, if the server has any."""

    def __init__(self, app: ASGIApp, settings: Settings, public: Collection[str]) -> None:
        self._app, self._public = app, public
        self._keys = [_digest(key) for key in settings.keys]
        self._hosts = {"localhost", *map(str.lower, settings.hosts)}
        self._origins = settings.origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            self._check_host(headers.get("host", ""))
            self._check_origin(headers.get("origin"), headers["host"])
            if self._keys and scope["path"] not in self._public:
                self._check_key(headers)
        except Refusal as refusal:
            await refuse(scope["path"], refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_host(self, host: str) -> None:
        # A page can point a name of its own at this machine (DNS rebinding), but not an address.
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._hosts:
                ip_address(name)
        except ValueError:
            problem = f"the server does not answer to the name {quote(host)}; see --allow-host"
            raise Refusal(403, "permission_error", problem) from None

    def _check_origin(self, origin: str | None, host: str) -> None:
        if origin not in (None, f"http://{host}", f"https://{host}", *self._origins):
            problem = f"pages from {quote(origin)} may not use the server; see --allow-origin"
            raise Refusal(403, "permission_error", problem)

    def _check_key(self, headers: Headers) -> None:
        given = namespace_of(headers)
        if not any(hmac.compare_digest(given, key) for key in self._keys):
            problem = "the API key is wrong" if given else "send Authorization: Bearer <API key>"
            raise Refusal(401, "authentication_error", problem, {"WWW-Authenticate": "Bearer"})


def namespace_of(headers: Headers) -> str:
    """Keeps the caches of different keys apart, even on a server that accepts any key."""
    scheme, key = get_authorization_scheme_param(headers.get("authorization"))
    return _digest(key) if key and scheme.lower() == "bearer" else ""


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
