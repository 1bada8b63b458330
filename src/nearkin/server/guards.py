"""What a request must pass before any model sees it."""

import asyncio
import re
from collections.abc import Collection

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from nearkin.server.limits import Limits, Refusal

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
# Answers echo clients' text, and may be private.
HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
_PORT = re.compile(r":[0-9]*$")


def refused(refusal: Refusal) -> JSONResponse:
    return JSONResponse({"error": str(refusal), "field": refusal.field}, refusal.status, HEADERS)


class KnownHosts:
    """A web page can point its own name at 127.0.0.1, and then read the answers. Its Host gives it away."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            host = _PORT.sub("", Headers(scope=scope).get("host", "")).strip("[]").lower()
            if host not in self.hosts:
                message = "The server does not answer to this Host. To add it, start with --allow-host NAME."
                app = refused(Refusal(message, status=400))
        await app(scope, receive, send)


async def read_body(request: Request, limits: Limits) -> bytes:
    """Stops as soon as the body is known to be too long, whether or not it states its length.

    FastAPI's own limit answers in plain text, without saying what the limit is.
    """
    # Browsers let any page post the other types, unasked.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal("Send JSON, with the header Content-Type: application/json.", status=415)

    def check(size: int) -> None:
        if size > limits.body:
            raise Refusal(f"The body is over the limit of {limits.body:,} bytes. Split it.", status=413)

    check(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(limits.upload_seconds):
            async for chunk in request.stream():
                body += chunk
                check(len(body))
    except TimeoutError, ClientDisconnect:
        raise Refusal(f"The body did not arrive within {limits.upload_seconds:g} s.", status=408) from None
    return bytes(body)
