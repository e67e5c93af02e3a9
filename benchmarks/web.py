"""The web page beside TensorBoard, on the same event files. Needs chromium and chromedriver.

python benchmarks/web.py [--jobs 10000]
"""

import argparse
import contextlib
import json
import os
import random
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from launcher_speed import GEN_SWEEP, timed, write_experiment
from scheduling import listing
from selenium.webdriver import Chrome
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.web import open_browser

TAG = "eval/return"
POINTS = 1000
VARIANTS = 23  # of the curve. No two seeds of a setting share one, or they would count as twins.
IDLE_SECONDS = 20
FILTERS = ("lr<5", "task=3", "seed<5", "lr>2", "")
HAS_CURVES = "return Boolean(document.querySelector('.plot .js-line'))"
IS_WHOLE = "return document.getElementById('progress').textContent === ''"
# This ends at the first frame after the charts have been drawn.
CHANGE_FILTER = """
const [text, done] = arguments, began = performance.now();
const input = document.querySelector('[name=where]');
input.value = text;
input.dispatchEvent(new Event('change'));
const check = () => document.querySelector('[aria-busy=true]')
    ? requestAnimationFrame(check) : done(performance.now() - began);
check();
"""
LAST_STEP = "return Math.max(...document.querySelector('.plot').data.flatMap(trace => trace.x))"


def record(event: Event) -> bytes:
    data = event.SerializeToString()
    header = struct.pack("<Q", len(data))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (header, data))


def point(step: int, value: float) -> bytes:
    summary = {"value": [{"tag": TAG, "simple_value": value}]}
    return record(Event(wall_time=time.time(), step=step, summary=summary))


@contextlib.contextmanager
def running_sweep(jobs: int) -> Iterator[Path]:
    """Finish a sweep but for the ten seeds of one setting, and yield one of their event files."""
    grid = {"task": range(10), "lr": range(jobs // 100), "seed": range(10)}
    Path("job.sh").write_text("if [ -e hold ]; then exec sleep 3600; fi")
    write_experiment(command="sh job.sh", exclusive=grid, metric=TAG, gpus=[])
    timed(GEN_SWEEP, "run", "exp.py", "--no-tmux")
    Path("hold").touch()
    chosen = "--where", "task=0", "--where", "lr=0", "--parallel", "10"
    with serving(GEN_SWEEP, "rerun", "exp.py", "--no-tmux", *chosen):
        seconds_until(
            lambda: len(list(Path("runs/bench").glob("*/attempt-2.log"))) == 10, time.perf_counter()
        )
        yield write_events()


def write_events() -> Path:
    rng = random.Random(0)
    start = record(Event(wall_time=time.time(), file_version="brain.Event:2"))
    curves = [
        start + b"".join(point(step, step**0.5 + rng.gauss(n, 2)) for step in range(POINTS))
        for n in range(VARIANTS)
    ]
    paths = {}
    for job in listing("status", "exp.py"):
        task, lr, seed = (job["params"][key] for key in ("task", "lr", "seed"))
        path = paths[task, lr, seed] = Path(job["dir"], "events.out.tfevents.1.bench")
        path.write_bytes(curves[(task + lr + seed) % VARIANTS] + point(POINTS, rng.gauss(40, 5)))
    return paths[0, 0, 0]


def seconds_until(condition: Callable[[], object], began: float, limit: float = 600) -> float:
    while not condition():
        if time.perf_counter() - began > limit:
            return float("inf")
        time.sleep(0.05)
    return time.perf_counter() - began


def family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    total = 0.0
    for process in family(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


@contextlib.contextmanager
def serving(*command: str) -> Iterator[subprocess.Popen[str]]:
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield server
    finally:
        for process in family(server.pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def show(name: str, text: str) -> None:
    print(f"  {name}: {text} (load {os.getloadavg()[0]:.1f})", flush=True)


def show_idle(server: int, browser: Chrome) -> None:
    pids = server, browser.service.process.pid
    before = list(map(cpu_seconds, pids))
    time.sleep(IDLE_SECONDS)
    shares = [
        (cpu_seconds(pid) - was) / IDLE_SECONDS for pid, was in zip(pids, before, strict=True)
    ]
    megabytes = sum(process.memory_info().rss for process in family(server)) / 2**20
    show("idle", f"server {shares[0]:.1%}, browser {shares[1]:.1%} of a core; {megabytes:.0f} MB")


def add_point(path: Path, step: int) -> float:
    with path.open("ab") as file:
        file.write(point(step, 40))
    return time.perf_counter()


def measure_page(browser: Chrome, growing: Path) -> None:
    print("gen-sweep web")
    began = time.perf_counter()
    with serving(GEN_SWEEP, "web", "exp.py", "--port", "0") as server:
        assert server.stdout
        address = server.stdout.readline().strip()
        show("address printed", f"{time.perf_counter() - began:.1f} s")
        opened = time.perf_counter()
        browser.get(f"{address}&view=curves")
        for name, script in (("first curves", HAS_CURVES), ("every job read", IS_WHOLE)):
            seconds = seconds_until(lambda script=script: browser.execute_script(script), opened)
            cpu = cpu_seconds(server.pid)
            show(name, f"{seconds:.1f} s after opening; the server has used {cpu:.1f} s of CPU")
        before = cpu_seconds(server.pid)
        times = [browser.execute_async_script(CHANGE_FILTER, text) for text in FILTERS]
        cpu = 1000 * (cpu_seconds(server.pid) - before) / len(FILTERS)
        spread = f"median {statistics.median(times):.0f} ms of {[round(each) for each in times]}"
        show("a change of filter", f"{spread}; {cpu:.0f} ms of the server's CPU each")
        delays = []
        for step in (POINTS + 100, POINTS + 200, POINTS + 300):
            written = add_point(growing, step)
            is_shown = lambda step=step: browser.execute_script(LAST_STEP) == step  # noqa: E731
            delays.append(seconds_until(is_shown, written, 70))
        show("a new point", f"at most {max(delays):.1f} s")
        show_idle(server.pid, browser)
        browser.get("about:blank")


def measure_tensorboard(browser: Chrome, growing: Path, jobs: int) -> None:
    """Its chart is a canvas, so data count as shown once its server gives them."""
    print("TensorBoard")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str) -> list[list[float]]:
        try:
            with opener.open(f"{address}/data/plugin/scalars/{path}") as response:
                return json.load(response)
        except OSError:
            return []

    began = time.perf_counter()
    flags = "--logdir", "runs/bench", "--host", "127.0.0.1", "--port", str(port)
    with serving(sys.executable, "-m", "tensorboard.main", *flags) as server:
        for name, runs in (("first data served", 1), ("every job read", jobs)):
            seconds = seconds_until(lambda runs=runs: len(get("tags")) >= runs, began)
            cpu = cpu_seconds(server.pid)
            show(name, f"{seconds:.1f} s after starting; the server has used {cpu:.1f} s of CPU")
        opened = time.perf_counter()
        browser.get(address)
        has_chart = "return Boolean(document.querySelector('line-chart :is(canvas, path)'))"
        seconds = seconds_until(lambda: browser.execute_script(has_chart), opened, 30)
        show("first chart", f"{seconds:.1f} s after opening, with every job already read")
        step = POINTS + 400
        written = add_point(growing, step)
        series = f"scalars?run={growing.parent.name}&tag={TAG}"
        seconds = seconds_until(lambda: any(row[1] == step for row in get(series)), written, 30)
        show("a new point served", f"{seconds:.1f} s")
        show_idle(server.pid, browser)
        browser.get("about:blank")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="a multiple of 100")
    parser.add_argument("--no-tensorboard", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print(f"{arguments.jobs:,} jobs of {POINTS:,} points, on {os.cpu_count()} cores")
        with (
            running_sweep(arguments.jobs) as growing,
            open_browser(f"{scratch}/profile") as browser,
        ):
            measure_page(browser, growing)
            if not arguments.no_tensorboard:
                measure_tensorboard(browser, growing, arguments.jobs)


if __name__ == "__main__":
    main()
