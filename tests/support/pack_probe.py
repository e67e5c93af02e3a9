"""A program that takes packs. Each job holds a lock while it is served, and does as it is told."""

import fcntl
import json
import os
import sys
import time
from pathlib import Path

jobs = json.loads(Path(os.environ["GEN_SWEEP_PACK"]).read_text())["jobs"]
locks = {job["id"]: os.open(Path(job["dir"], "lock"), os.O_CREAT) for job in jobs}
for job in jobs:
    try:
        fcntl.flock(locks[job["id"]], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        Path(job["dir"], "overlap").touch()
    with open(Path(job["dir"], "starts.jsonl"), "a") as starts:
        record = {"pid": os.getpid(), "worker": os.getppid(), "pack": [j["seed"] for j in jobs]}
        starts.write(json.dumps(record | job) + "\n")

for job in sorted(jobs, key=lambda job: job["seed"]):
    time.sleep(float(os.environ.get("SECONDS_EACH", 0)))
    while Path(f"hold-{job['seed']}").exists():
        time.sleep(0.02)
    if Path(f"crash-{job['seed']}").exists():
        sys.exit("Error: crashed")
    fails = Path(f"fail-{job['seed']}").exists()
    os.close(locks[job["id"]])
    outcome = {"exit_code": 3, "error": "diverged"} if fails else {"exit_code": 0}
    Path(job["outcome"]).write_text(json.dumps(outcome))
