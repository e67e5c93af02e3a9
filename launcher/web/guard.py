"""The checks that every request passes, and the headers that every response gets.

Other users of this machine can reach the port, so a request needs the token. Other sites that are
open in the user's browser can send requests too, so `Host` and `Origin` must be our own.
"""

import hmac
import re
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is allowed, since `ssh -L` may forward one of another number.
_LOCAL_HOST = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::(?P<port>[0-9]{1,5}))?")
_HEADERS = {
    # Plotly writes styles into the page. No script may be written there.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_NEEDS_TOKEN = "Open the whole address that `gen-sweep web` has printed, with its token."


class Guard:
    """This wraps the application, so that no route can be reached without the checks."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._own_answer(Request(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _own_answer(self, request: Request) -> Response | None:
        """Return a refusal, or the exchange of the token for a cookie, or None to pass it on."""
        host = _LOCAL_HOST.fullmatch(request.headers.get("host", ""))
        if host is None:
            return PlainTextResponse("This page answers only at localhost or 127.0.0.1.", 403)
        origin = request.headers.get("origin")
        needs_origin = request.method not in ("GET", "HEAD")
        if (origin is not None or needs_origin) and origin != f"http://{host[0]}":
            return PlainTextResponse("This request did not come from the page itself.", 403)

        # Browsers share cookies among the ports of a host, so each page names its own.
        cookie = f"gen-sweep-{host['port'] or 80}"
        query = request.query_params
        if not (self._is_token(query.get("token")) or self._is_token(request.cookies.get(cookie))):
            return PlainTextResponse(_NEEDS_TOKEN, 403)
        if "token" not in query or request.scope["path"] != "/":
            return None
        view = urlencode([pair for pair in query.multi_items() if pair[0] != "token"])
        response = RedirectResponse(f"/?{view}" if view else "/", 303)
        response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
        return response

    def _is_token(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), self._token.encode())
