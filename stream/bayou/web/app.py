"""The ASGI application: the routes, and what every request passes on its way to them."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Histogram, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from bayou import metrics
from bayou.web import openapi
from bayou.web.api import Api, json, too_large
from bayou.web.dashboard import Dashboard
from bayou.web.guard import Guard, Refusal
from bayou.web.messages import BODY_BYTES
from bayou.web.watch import Watch

logger = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]

POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    # The hash is that of the empty string: Plotly adds an empty style element, and fills it by script.
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_PAGE_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_STATIC = Path(__file__).with_name("static")
_SECONDS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class App:
    def __init__(self, api: Api, watch: Watch, token: str | None) -> None:
        self._watch, self._guard = watch, Guard(token)
        self._document = openapi.document(secured=token is not None)
        self._metrics = metrics.registry(watch.model, watch.vitals)
        seconds = Histogram(
            "bayou_http_request_seconds",
            "Time to answer a request.",
            ["model", "path", "status"],
            buckets=_SECONDS,
            registry=self._metrics,
        )
        self._timer = cache(lambda path, status: seconds.labels(watch.model, path, status))
        dashboard = Dashboard(watch)
        self._private: dict[str, tuple[str, Endpoint]] = {
            "/predict": ("POST", api.predict),
            "/learn": ("POST", api.learn),
            "/model": ("GET", dashboard.model),
            "/metrics": ("GET", self._scrape),
            "/openapi.json": ("GET", self._describe),
            "/dashboard/live": ("GET", dashboard.live),
            "/dashboard/features": ("GET", dashboard.features),
            "/dashboard/form": ("GET", dashboard.form),
        }
        ours, plotly = StaticFiles(directory=_STATIC), StaticFiles(packages=[("plotly", "package_data")])
        self._files = {f"/static/{file.name}": (ours, file.name) for file in _STATIC.iterdir()}
        self._files |= {"/": (ours, "index.html"), "/static/plotly.min.js": (plotly, "plotly.min.js")}
        self._routes = self._private | {"/healthz": ("GET", self._alive), "/readyz": ("GET", self._ready)}
        self._routes |= dict.fromkeys(self._files, ("GET", self._file))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path = time.perf_counter(), scope["path"]
        try:
            response = await self._route(scope)(Request(scope, receive))
        except Refusal as refusal:
            response = _refused(refusal)
        except ClientDisconnect:
            return
        except Exception as error:
            logger.error("Could not answer a request for %s: %r", path, error)
            logger.debug("It failed here", exc_info=True)
            response = _refused(Refusal(500, "Bayou met a fault of its own, which its log names"))
        if path not in self._files:
            response.raw_headers += _HEADERS
        await response(scope, receive, send)
        label = path if path in self._private else "other"
        self._timer(label, response.status_code).observe(time.perf_counter() - began)

    def _route(self, scope: Scope) -> Endpoint:
        headers, path = dict(scope["headers"]), scope["path"]
        self._guard.check(headers, public=path not in self._private)
        if path not in self._routes:
            raise Refusal(404, "there is no such path: /openapi.json lists them")
        method, endpoint = self._routes[path]
        if scope["method"] != method and (scope["method"], method) != ("HEAD", "GET"):
            raise Refusal(405, f"{path} takes {method}", headers={"Allow": method})
        if int(headers.get(b"content-length", 0)) > BODY_BYTES:
            raise too_large()
        return endpoint

    async def _file(self, request: Request) -> Response:
        folder, name = self._files[request.scope["path"]]
        response = await folder.get_response(name, request.scope)
        response.headers.update(_PAGE_HEADERS)
        return response

    async def _alive(self, request: Request) -> Response:
        return json({"status": "ok"})

    async def _ready(self, request: Request) -> Response:
        if self._watch.scorer.served is None:
            raise Refusal(503, "no model is loaded yet")
        return json({"status": "ok"})

    async def _scrape(self, request: Request) -> Response:
        return Response(
            await run_in_threadpool(generate_latest, self._metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    async def _describe(self, request: Request) -> Response:
        return json(self._document)


def _refused(refusal: Refusal) -> Response:
    content = {"error": str(refusal), "field": refusal.field, "row": refusal.row}
    return json(content, refusal.status, refusal.headers)
