"""A job for tests. It records what it was given, then does as its arguments say."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def value(flag):
    return sys.argv[sys.argv.index(flag) + 1] if flag in sys.argv[:-1] else None


def save_and_exit(_number, _frame):
    Path(folder, "saved").touch()
    sys.exit(int(value("--exit_on_sigterm")))


folder = os.environ["GEN_SWEEP_JOB_DIR"]
if value("--exit_on_sigterm"):
    signal.signal(signal.SIGTERM, save_and_exit)
if "--ignore_sigterm" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
record = {
    "arguments": sys.argv[1:],
    "env": dict(os.environ),
    "cwd": os.getcwd(),
    "pid": os.getpid(),
    "worker": os.getppid(),
    "terminal": sys.stdout.isatty(),
    "stdin": sys.stdin.read() if "--read_stdin" in sys.argv else None,
}
if "--daemon" in sys.argv:
    record["daemon"] = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
with open(Path(folder, "starts.jsonl"), "a") as starts:
    starts.write(json.dumps(record) + "\n")

if value("--say"):
    print(value("--say"), flush=True)
if "--debugger" in sys.argv:
    breakpoint()
if gate := value("--wait_for"):
    while not (Path(gate).exists() or Path(folder, gate).exists()):
        time.sleep(0.02)
sys.exit(0 if Path("mended").exists() else int(value("--exit") or 0))
