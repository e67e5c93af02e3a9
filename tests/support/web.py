"""A project with a running sweep, its web page, and a browser to look at it."""

import base64
import http.client
import json
import shutil
import subprocess
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from .lab import BIN, wait_until

SECRET = "hunter2_abcdef"
MARKUP = '<a href="/x">b</a><img src=x onerror=alert(1)>%{x}'
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

TRAINER = """
import json, math, os, random, sys, time
args = dict(zip(sys.argv[1::2], sys.argv[2::2]))
task, lr, seed = args["--task"], float(args["--lr"]), int(args["--seed"])
print("\\x1b[32mstarted\\x1b[0m <b>bold</b>", args.get("--api_key"), flush=True)
fate = {("walker", 0.1, 1): "diverges", ("walker", 0.01, 1): "short", ("walker", 0.1, 2): "fails"}
fate = fate.get((task, lr, seed))
if fate == "fails":
    sys.exit("RuntimeError: out of <i>memory</i>")
noise = random.Random(str(args))
with open(os.environ["GEN_SWEEP_JOB_DIR"] + "/metrics.jsonl", "a", buffering=1) as file:
    for step in range(10, 401 if fate is None else 151, 10):
        value = 100 * (1 - math.exp(-step * lr**0.5 / 40)) + noise.gauss(0, 4)
        if fate == "diverges" and step == 150:
            value = math.nan
        print(json.dumps({"step": step, "return": value, "loss": 1 / step}), file=file)
while task == "endless":
    time.sleep(0.2)
"""
_EXPERIMENTS = {
    "grid": {
        "base": {"total_steps": 400, "api_key": SECRET},
        "exclusive": {"task": ["hopper", "walker"], "lr": [0.01, 0.1], "seed": [0, 1, 2]},
    },
    "live": {
        "exclusive": {
            "task": ["endless"],
            "lr": [0.1],
            "hf_token": [f"{SECRET}_a", f"{SECRET}_b"],
            "seed": [0, 1],
        },
        "parallel": 1,
    },
    "tuned": {
        "base": {"task": "hopper"},
        "exclusive": {"seed": [0]},
        "search": {"lr": {"from": 1e-4, "to": 0.1, "log": True}, "note": ["plain", MARKUP]},
        "tune": {"budget": 4, "steps": 400, "confirm": 0},
    },
}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Page:
    """A running `gen-sweep web`."""

    def __init__(self, lab, *sources):
        self.lab = lab
        self.process = subprocess.Popen(
            [BIN / "gen-sweep", "web", *sources, "--port", "0"],
            cwd=lab.directory,
            env=lab.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        self.port = urlsplit(self.address).port
        self.token = self.address.partition("token=")[2]
        self.origin = f"http://127.0.0.1:{self.port}"

    def request(self, path, headers=(), method="GET", body=None, cookie=True):
        known = {"Cookie": f"gen-sweep-{self.port}={self.token}"} if cookie else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        try:
            connection.request(method, path, body, known | dict(headers))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, route, headers=(), **query):
        return self.request(f"/api/{route}?{urlencode(query, doseq=True)}", headers)

    def data(self, route, **query):
        """Return a view's data, once all of it has been read."""
        while True:
            answer = self.get(route, **query)
            assert answer.status == 200, answer.body
            data = json.loads(answer.body)
            if not data.get("unread"):
                return data

    def job(self, source, where="", **query):
        return self.data("jobs", source=source, where=where, **query)["jobs"][0]["address"]

    def folder(self, job):
        return self.lab.directory / "runs" / job

    def close(self):
        self.process.kill()
        self.process.communicate()


def make_project(lab):
    """Finish two sweeps, leave one running, and return the sources for a page."""
    lab.gpus(0)
    (lab.directory / "train.py").write_text(TRAINER)
    for name, settings in _EXPERIMENTS.items():
        usual = {"name": name, "command": "{python} train.py", "metric": "return"}
        usual |= {"monitors": [], "parallel": 2, "retries": 0}
        if name != "live":
            usual["gpus"] = []
        (lab.directory / f"{name}.py").write_text(
            f"from gen_sweep.launcher import Sweep\nsweep = Sweep(**{usual | settings!r})\n"
        )
    lab.gen_sweep("run", "grid.py", "--no-tmux", code=1)
    (lab.directory / "train.py").write_text(f"{TRAINER}edited = True\n")  # which outdates `grid`
    lab.gen_sweep("run", "live.py")
    lab.gen_sweep("run", "tuned.py", "--no-tmux")
    wait_until(lambda: list(lab.directory.glob("runs/live/*/metrics.jsonl")))
    for seed in (0, 1):
        for algo in ("sac", '<a href="x">b<br>%{x}'):
            folder = lab.directory / "old" / algo / f"seed{seed}"
            folder.mkdir(parents=True)
            rows = (f"{step},{step + seed + len(algo)}\n" for step in range(1, 9))
            (folder / "progress.csv").write_text("step,return\n" + "".join(rows))
    return ["grid.py", "live.py", "tuned.py", "old/{algo}/seed{seed}"]


def open_browser(profile):
    """Start Debian's Chromium, which may reach nothing but this machine."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "--headless=new",
        "--no-sandbox",  # CI runs as root
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1280,900",
        f"--user-data-dir={profile}",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # With the driver's path given, Selenium neither downloads one nor reports its use.
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
