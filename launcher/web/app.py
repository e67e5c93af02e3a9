"""The page's routes. Only `/api/act` changes anything, and it takes only POST."""

import contextlib
import functools
import importlib.resources
import os
import threading
import uuid
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from ..api.live.actions import Action, act
from ..api.live.curves import LiveCurves
from ..api.live.files import media_type, open_media
from ..api.live.sources import LiveSource, Project
from ..code.variables import secrets_in
from ..errors import ActionFailed, SweepError
from ..parameters.secrets import Secrets
from ..text import as_utf8
from .asking import Asked, Data
from .views import compare, curves, job, jobs, overview, search, table

_STATIC = Path(__file__).with_name("static")
_VIEWS: dict[str, Callable[[Asked], Data]] = {
    "overview": overview.data,
    "curves": curves.data,
    "table": table.data,
    "search": search.data,
    "jobs": jobs.data,
    "job": job.data,
    "compare": compare.data,
}
_SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'none'; media-src 'self'"}


def make_app(sources: Sequence[str]) -> Starlette:
    """Return the application, which must be served behind a `Guard`."""
    page = _Page(sources)
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    routes = [
        Route("/", lambda _: FileResponse(_STATIC / "index.html")),
        Route("/plotly.min.js", lambda _: _LibraryFile(str(plotly))),
        Mount("/static", StaticFiles(directory=_STATIC)),
        Route("/api/sources", page.sources),
        Route("/api/export", page.export),
        Route("/api/file", page.file),
        Route("/api/act", page.act, methods=["POST"]),
        *(Route(f"/api/{name}", functools.partial(page.view, name)) for name in _VIEWS),
    ]
    expected = (SweepError, ActionFailed, OSError, msgspec.DecodeError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(expected, page.refusal))


class _PageSecrets(Secrets):
    """This also replaces bytes that are not UTF-8, which JSON cannot hold."""

    def text(self, text: str) -> str:
        return super().text(text).encode(errors="replace").decode()


class _Order(msgspec.Struct):
    """The body of a request for an action."""

    source: str
    action: Action
    jobs: list[str]


class _LibraryFile(FileResponse):
    """This is sent in one piece, since each would wait for the thread that is reading curves."""

    chunk_size = 16 * 2**20


class _JobFile(FileResponse):
    """This sends a file that is already open, so that it is the very one that was checked."""

    def __init__(self, file: BinaryIO, kind: str | None) -> None:
        super().__init__(f"/proc/self/fd/{file.fileno()}", headers=_SANDBOX, media_type=kind)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


class _Page:
    """The handlers, which Starlette runs in threads. They take turns at reading."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._secrets = _PageSecrets()
        for secret in secrets_in(os.environ).values():  # jobs may have printed these too
            self._secrets.add(secret)
        self._project = Project(sources, self._secrets)
        self._curves: dict[LiveSource, LiveCurves] = {}
        self._lock = threading.RLock()
        self._run = uuid.uuid4().hex  # an open tab may have seen versions of an earlier server

    def sources(self, request: Request) -> Response:
        return Response(msgspec.json.encode(self._project.names()), media_type="application/json")

    def view(self, name: str, request: Request) -> Response:
        """Answer with a view's data, or with nothing if the browser has this version of it."""
        with self._asked(request) as (source, asked):
            version = f"{self._run}-{source.version}"
            if request.headers.get("x-seen") == version:
                return Response(status_code=204)
            data = _VIEWS[name](asked)
            response = self._json(data | {"warnings": list(source.warnings)})
            # A job's log and pictures are not followed by its source's version.
            if name not in ("overview", "jobs", "job") and not data.get("unread"):
                response.headers["X-Version"] = version
            return response

    def export(self, request: Request) -> Response:
        with self._asked(request) as (_, asked):
            name, text = table.export(asked)
            content = as_utf8(self._secrets.known(text))
        headers = _SANDBOX | {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(content, headers=headers, media_type="text/plain")

    def file(self, request: Request) -> Response:
        path = request.query_params.get("path", "")
        with self._asked(request) as (_, asked):
            found = asked.snapshot.job(request.query_params.get("job", ""))
        return _JobFile(open_media(found, path), media_type(path))

    async def act(self, request: Request) -> Response:
        order = msgspec.json.decode(await request.body(), type=_Order)
        return await run_in_threadpool(self._act, order)

    def _act(self, order: _Order) -> Response:
        with self._lock:
            source = self._project.source(order.source)
            with source.current() as snapshot:
                chosen = list(map(snapshot.job, dict.fromkeys(order.jobs)))
        # A rerun loads the experiment's file, which two threads must not do at once. A stop waits
        # for jobs to save, and the page goes on meanwhile.
        try:
            with self._lock if order.action == "rerun" else contextlib.nullcontext():
                message = act(order.action, chosen)
        finally:
            with self._lock:
                source.expire()
        return self._json({"message": message})

    def refusal(self, request: Request, error: Exception) -> Response:
        return self._json({"error": str(error)}, 400)

    @contextlib.contextmanager
    def _asked(self, request: Request) -> Iterator[tuple[LiveSource, Asked]]:
        with self._lock:
            source = self._project.source(request.query_params.get("source", ""))
            live_curves = self._curves.setdefault(source, LiveCurves(source.readings))
            with source.current() as snapshot:
                yield source, Asked(request.query_params, snapshot, live_curves, self._secrets)

    def _json(self, data: Data, status: int = 200) -> Response:
        with self._lock:
            masked = self._secrets.rewritten(data)
        body = msgspec.json.encode(masked, enc_hook=_plain)
        return Response(body, status, media_type="application/json")


def _plain(value: object) -> object:
    """Views put long runs of numbers in arrays, which the search for secrets passes over."""
    if isinstance(value, array):
        return value.tolist()
    return str(value)
