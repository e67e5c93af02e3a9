"""`gen-sweep web`."""

import getpass
import socket
from argparse import Namespace

from ...errors import needing_extra
from ...runtime import log
from .calls import stdout_to_stderr


def web(arguments: Namespace) -> int:
    """Print the page's address, and serve it until Ctrl-C."""
    with needing_extra("web", "the web page"):
        from ...web.server import Server

        with stdout_to_stderr():
            server = Server(arguments.experiments, arguments.port)
    print(server.address, flush=True)
    log.info(
        "From another computer, first run: ssh -N -L %d:127.0.0.1:%d %s@%s",
        server.port,
        server.port,
        getpass.getuser(),
        socket.gethostname(),
    )
    log.info("Whoever has the address can stop and rerun your jobs. Ctrl-C ends only the page.")
    with stdout_to_stderr():
        server.run()
    return 0
