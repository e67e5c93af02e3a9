"""A process that has imported the launcher, and forks to run each `gen-sweep` command.

Most of a short command's time goes into starting Python and importing. A fork skips both, and is
still a process of its own, with its own folder, variables, pipes and exit code. The workers and
jobs that it starts are not forked from here.
"""

import gc
import importlib
import json
import os
import pkgutil
import re
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time

# Python and the C library read these as a process starts, so it is too late for a fork to set them.
_READ_AT_START = re.compile(r"PYTHON.*|LANG.*|LC_.*|LD_.*|TZ")
_SERVER_VARIABLES = {"LANG": "C.UTF-8"}
_LONGEST_MESSAGE = 1 << 17


class ForkServer:
    """This is the tests' end of the server. The server starts with the first command."""

    def __init__(self):
        self._process = self._socket = None
        self._lock = threading.Lock()

    def run(self, command, cwd, env, timeout):
        """Do what `subprocess.run` would, or return None if the command needs a new interpreter.

        It does if its variables change how Python starts, or another thread is using the server.
        """
        if {k: v for k, v in env.items() if _READ_AT_START.fullmatch(k)} != _SERVER_VARIABLES:
            return None
        request = json.dumps([command, cwd, env], default=os.fspath).encode()
        if len(request) > _LONGEST_MESSAGE or not self._lock.acquire(blocking=False):
            return None
        try:
            return subprocess.CompletedProcess(command, *self._exchange(request, timeout))
        except BaseException:
            self.close()  # or the next command would get this one's exit code
            raise
        finally:
            self._lock.release()

    def close(self):
        """End the server, and with it any command that is still running."""
        if self._process:
            self._socket.close()
            self._process.terminate()
            self._process.communicate()
            self._process = None

    def _start(self):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                env=_SERVER_VARIABLES,
                pass_fds=[theirs.fileno()],
                # A fork inherits `sys.stdout`, which must already know that it writes to a pipe.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )

    def _exchange(self, request, timeout):
        """Send one request, and return the command's exit code, stdout and stderr."""
        if not self._process:
            self._start()
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        self._socket.settimeout(timeout)
        socket.send_fds(self._socket, [request], writers)
        for writer in writers:
            os.close(writer)
        stdout, stderr = _read_to_the_end(readers, timeout)
        try:
            return int(self._socket.recv(16)), stdout, stderr
        except (ConnectionError, ValueError):
            raise RuntimeError(self._process.stderr.read().decode()) from None


def _read_to_the_end(pipes, timeout):
    """Return each pipe's text, once every process that writes to it has closed it."""
    deadline = time.monotonic() + timeout
    received = {pipe: bytearray() for pipe in pipes}
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise TimeoutError(f"The command's output was still open after {timeout} seconds.")
            for key, _ in selector.select(deadline - time.monotonic()):
                chunk = os.read(key.fd, 1 << 16)
                received[key.fd] += chunk
                if not chunk:
                    selector.unregister(key.fd)
                    os.close(key.fd)
    texts = (data.decode(errors="surrogateescape") for data in received.values())
    return [re.sub(r"\r\n?", "\n", text) for text in texts]


def _import_the_launcher():
    package = importlib.import_module("gen_sweep.launcher")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    gc.freeze()  # or each fork's collector would touch, and so copy, all of the server's memory


def _serve(connection):
    """Fork for each request. Only a fork returns, once it is set up as the command's process."""
    while True:
        request, outputs, _, _ = socket.recv_fds(connection, _LONGEST_MESSAGE, 2)
        if not request:
            sys.exit()
        pid = os.fork()
        if pid == 0:
            connection.close()
            _become(*json.loads(request), outputs)
            return
        for output in outputs:
            os.close(output)
        connection.send(str(_wait_for(pid)).encode())


def _become(command, cwd, env, outputs):
    for standard, output in enumerate(outputs, start=1):
        os.dup2(output, standard)
        os.close(output)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    sys.path.insert(0, os.path.dirname(command[0]))


def _wait_for(pid):
    """Return a fork's exit code. SIGTERM to the server kills the fork in the meantime."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(pid, signal.SIGKILL))
    _, status = os.waitpid(pid, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    from gen_sweep.launcher.cli.main import main

    _import_the_launcher()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    sys.exit(main())
