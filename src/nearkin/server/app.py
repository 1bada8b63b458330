"""The application: each model's endpoints under its name, with health, a listing and OpenAPI."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

import nearkin
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import log, task
from nearkin.server import answers
from nearkin.server.endpoint import Endpoint
from nearkin.server.guards import HEADERS, LOCAL_HOSTS, KnownHosts, read_body, refused
from nearkin.server.lane import Lane
from nearkin.server.limits import Limits, Refusal
from nearkin.server.predicting import Predicting
from nearkin.server.privacy import shown_by_model
from nearkin.server.recommending import Recommending
from nearkin.server.searching import Assigning, Searching

Handler = Callable[[Request], Awaitable[Response]]


def create_app(
    models: Mapping[str, Any],
    *,
    show: Sequence[str] = (),
    limits: Limits | None = None,
    hosts: Collection[str] | None = LOCAL_HOSTS,
) -> FastAPI:
    """An ASGI application for fitted models, by name, with their kernels and structures ready.

    `show` lists what may be shown of the training rows, as `--show` does. `hosts` are the names by
    which clients may call the server; None allows any.
    """
    limits, shown = limits or Limits(), shown_by_model(models, show)
    for name in (name for name in models if not re.fullmatch(r"\w[\w.-]*", name)):
        raise InputError(f"{name!r} cannot name a model in a URL. Use letters, digits, '-', '_' and '.'.")
    app = FastAPI(
        title="nearkin",
        version=nearkin.__version__,
        docs_url=None,  # These two pages load their scripts from a third party.
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_rehearsing,
        exception_handlers={HTTPException: _no_route},
    )
    if hosts is not None:
        app.add_middleware(KnownHosts, hosts=hosts)
    app.state.listing = listing = {}
    with task("Warming up", len(models)) as advance:
        for name, model in models.items():
            service = _service(model, shown[name], limits)
            service.warm()
            paths = [_add_route(app, name, endpoint, limits) for endpoint in service.endpoints()]
            listing[name] = {"kind": type(model).__name__, "endpoints": paths, "shows": sorted(shown[name])}
            advance(1)

    @app.get("/health", summary="Whether the server answers")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", summary="The models, their endpoints and the limits")
    async def contents() -> dict[str, Any]:
        return {"models": listing, "limits": asdict(limits), "openapi": app.openapi_url}

    app.openapi()
    return app


def _service(model: Any, shown: frozenset[str], limits: Limits) -> Any:
    if isinstance(model, nearkin.Classifier | nearkin.Regressor):
        return Predicting(model, shown, limits)
    if isinstance(model, nearkin.Recommender):
        return Recommending(model, shown, limits)
    if isinstance(model, nearkin.Index):
        return Searching(model, limits)
    if isinstance(model, nearkin.KMeans | nearkin.KMedoids | nearkin.Hierarchy):
        return Assigning(model, limits)
    raise InputError(f"Cannot serve a {type(model).__name__}. Give a fitted nearkin model, or an Index.")


def _add_route(app: FastAPI, name: str, endpoint: Endpoint, limits: Limits) -> str:
    path = f"/models/{name}/{endpoint.action}"
    body = {"required": True, "content": {"application/json": {"schema": endpoint.parser.schema}}}
    app.add_api_route(
        path,
        _handler(endpoint, limits),
        methods=["POST"],
        summary=endpoint.summary,
        tags=[name],
        operation_id=f"{name}_{endpoint.action}",
        response_model=endpoint.response,
        responses={"default": {"model": answers.Error, "description": "A refusal"}},
        openapi_extra={"requestBody": body},
    )
    return path


def _handler(endpoint: Endpoint, limits: Limits) -> Handler:
    lane, in_progress = Lane(endpoint), 0

    async def handle(request: Request) -> Response:
        nonlocal in_progress
        in_progress += 1
        try:
            if in_progress > limits.waiting:
                raise Refusal("Too many requests are waiting here. Try again shortly.", status=503)
            outcome = await lane.respond(await read_body(request, limits))
        except Refusal as refusal:
            outcome = refusal
        except asyncio.CancelledError:
            outcome = Refusal("The server is stopping.", status=503)
        finally:
            in_progress -= 1
        if isinstance(outcome, bytes):
            return Response(outcome, headers=HEADERS, media_type="application/json")
        if not isinstance(outcome, Refusal):  # Its message could hold anything, so only the operator sees it.
            log.error("%s failed: %r", request.url.path, outcome, exc_info=outcome)
            outcome = Refusal("The server failed to answer. Its log says why.", status=500)
        return refused(outcome)

    return handle


async def _no_route(request: Request, error: HTTPException) -> Response:
    hint = f"Use {error.headers['Allow']}." if error.headers else "GET / lists the endpoints."
    response = refused(Refusal(f"{error.detail}. {hint}", status=error.status_code))
    response.headers.update(error.headers or {})
    return response


@asynccontextmanager
async def _rehearsing(app: FastAPI) -> AsyncIterator[None]:
    """Pass an empty request to each endpoint, which starts its thread and the framework's own set-up."""

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": b"{}"}

    async def send(message: object) -> None:
        pass

    headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
    for path in (path for model in app.state.listing.values() for path in model["endpoints"]):
        scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": headers}
        await app(scope, receive, send)
    yield
