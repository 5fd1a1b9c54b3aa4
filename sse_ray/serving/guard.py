"""Who may ask: the holder of the key, or with no key this machine alone, and never another site's page."""

import ipaddress
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sse_ray.config import ServeSettings
from sse_ray.errors import InputError
from sse_ray.serving.replies import error_response

KEY_VARIABLE = "SSE_RAY_API_KEY"
PUBLIC = re.compile(r"/(page/.*|docs(/.*)?|openapi\.json|healthz|readyz)?")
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


@dataclass
class Guard:
    app: ASGIApp
    key: str
    settings: ServeSettings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refusal, messages, size = self._refusal(scope), list[Message](), 0
        limit = self.settings.max_body_bytes + self.settings.max_history_bytes * scope["path"].startswith("/v1/chat/")
        while not refusal and scope["method"] == "POST" and (not messages or messages[-1].get("more_body")):
            messages.append(await receive())
            if (size := size + len(messages[-1].get("body", b""))) > limit:
                refusal = HTTPException(413, f"the body is over {limit:,} bytes")

        async def replay() -> Message:
            return messages.pop(0) if messages else await receive()

        return await (error_response(refusal) if refusal else self.app)(scope, replay, send)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if self.key:
            given = headers.get("authorization", "").removeprefix("Bearer ").encode()
            if PUBLIC.fullmatch(scope["path"]) or secrets.compare_digest(given, self.key.encode()):
                return None
            reason = "the API key is wrong" if given else "send the API key as Authorization: Bearer KEY"
            return HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        # A page elsewhere can have its own name resolve to this machine, but cannot then hide that name.
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{host}").hostname) and (origin is None or urlsplit(origin).netloc == host):
                return None
        return HTTPException(403, "without an API key, only this machine's own programs and page may ask")
