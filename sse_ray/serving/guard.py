"""Who may ask: the holder of the key, or with no key this machine alone, and never another site's page."""

import ipaddress
import os
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sse_ray.errors import InputError

KEY_VARIABLE = "SSE_RAY_API_KEY"
PUBLIC = frozenset(("/", "/page.js", "/page.css", "/healthz", "/readyz", "/docs", "/openapi.json"))
"""These hold nothing of the graph, and cost nothing."""


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def api_key(host: str | None) -> str:
    """The key, if one is set. Listening beyond this machine without one is refused."""
    if not (key := os.environ.get(KEY_VARIABLE, "").strip()) and not is_loopback(host):
        raise InputError(f"serving on {host} needs an API key: set {KEY_VARIABLE}")
    return key


class Guard:
    def __init__(self, app: ASGIApp, key: str, max_body_bytes: int) -> None:
        self._app, self._key, self._limit = app, key, max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal, messages = self._refusal(scope), list[Message]()
        size = 0
        while not refusal and scope["method"] == "POST" and (not messages or messages[-1].get("more_body")):
            messages.append(await receive())
            if (size := size + len(messages[-1].get("body", b""))) > self._limit:
                refusal = 413, f"the body is over {self._limit:,} bytes"
        if refusal:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            return await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(scope, receive, send)

        async def replay() -> Message:
            return messages.pop(0) if messages else await receive()

        return await self._app(scope, replay, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._key:
            given = headers.get("authorization", "").removeprefix("Bearer ").encode()
            if scope["path"] not in PUBLIC and not secrets.compare_digest(given, self._key.encode()):
                return 401, "send the API key as Authorization: Bearer KEY"
            return None
        # A page elsewhere can have its own name resolve to this machine, but cannot then hide that name.
        try:
            if is_loopback(urlsplit(f"//{host}").hostname) and (origin is None or urlsplit(origin).netloc == host):
                return None
        except ValueError:
            pass
        return 403, "without an API key, only this machine's own programs and page may ask"
