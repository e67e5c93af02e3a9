"""Small datasets in the published formats, and a loopback host to download them from."""

import contextlib
import http.server
import threading

import h5py
import numpy as np


def episodes(states=11, actions=3, lengths=(20, 1000, 15), falls=(True, False, False)):
    """D4RL's arrays. Column 0 counts steps and column 1 episodes, so that a crossing shows."""
    rng = np.random.default_rng(0)
    parts = []
    for number, (length, fell) in enumerate(zip(lengths, falls, strict=True)):
        path = rng.normal(size=(length + 1, states)).astype(np.float32)
        path[:, 0], path[:, 1] = np.arange(length + 1), number
        last = np.arange(length) == length - 1
        parts.append(
            {
                "observations": path[:-1],
                "next_observations": path[1:],
                "actions": rng.uniform(-1.5, 1.5, (length, actions)).astype(np.float32),
                "rewards": np.ones(length, np.float32),
                "terminals": last & fell,
                "timeouts": last & (not fell),
            }
        )
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def as_neorl(arrays):
    ends = np.flatnonzero(arrays["terminals"] | arrays["timeouts"]) + 1
    return {
        "obs": arrays["observations"],
        "next_obs": arrays["next_observations"],
        "action": arrays["actions"],
        "reward": arrays["rewards"][:, None],
        "done": arrays["terminals"][:, None],
        "index": ends.astype(np.float32),
    }


def write(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update({**arrays, "metadata/algorithm": "SAC", "infos/qpos": np.zeros((3, 2))})
    return path


@contextlib.contextmanager
def serving(body, status=200, cut_after=None):
    """Yield a URL that answers every path with `body`, and the list of paths asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:cut_after])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
