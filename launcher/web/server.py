"""Listening on the loopback address."""

import errno
import secrets
import socket
from collections.abc import Sequence

import uvicorn

from ..errors import ActionFailed, SweepError
from .app import make_app
from .guard import Guard

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8765


class Server:
    """The page of some sources. It listens as soon as it is made, so its address works at once."""

    def __init__(self, sources: Sequence[str], port: int | None = None) -> None:
        token = secrets.token_urlsafe(32)
        self._app = Guard(make_app(sources), token)
        self._socket = _listen(port)
        self.port: int = self._socket.getsockname()[1]
        self.address = f"http://{LOOPBACK}:{self.port}/?token={token}"

    def run(self) -> None:
        """Serve until the process is interrupted."""
        config = uvicorn.Config(
            self._app,
            log_level="warning",
            access_log=False,  # the first request has the token in its address
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run([self._socket])


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise SweepError(f"--port must be from 0 to 65535, not {port}.")
    try:
        listener = socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        raise ActionFailed(f"port {port} {why}. --port 0 picks a free one.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
