"""A stand-in for a trainer. Its score rises to a peak at x = 0.3, over ten steps of ten.

It appends each step that it runs to `ran`, beside the run folders. MODE says how it treats a second
attempt: it resumes, overwrites its file, or appends to it from the start.

It waits at its rung for the worker's verdict, so that what a search costs does not depend on how
busy the machine is. Late pauses are tested in tuning/test_rules.py.
"""

import glob
import json
import os
import sys
import time

flags = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
x, seed = float(flags.get("--x", 0.3)), int(flags.get("--seed", 1))
peak = {"far": 0.8}.get(flags.get("--task"), 0.3)
final = 100 - 100 * abs(x - peak) + json.loads(os.environ.get("LUCK", "{}")).get(f"{x} {seed}", 0)
fate = json.loads(os.environ.get("FATES", "{}")).get(str(x))
mode, path = os.environ.get("MODE", "resume"), os.environ["GEN_SWEEP_JOB_DIR"] + "/log.jsonl"


def asked():
    found, job_dir = [0], os.environ["GEN_SWEEP_JOB_DIR"]
    for name in glob.glob("*.json", root_dir=(folder := f"{job_dir}/../decisions")):
        with open(f"{folder}/{name}") as file:
            record = json.load(file)
        if os.environ["GEN_SWEEP_JOB_ID"] in record.get("jobs", ()):
            found.append(record["step"] or float("inf"))
    return max(found)


def worker():
    """Return the pid of this job's worker, or the job's own if its worker has been killed.

    Tests kill that process, and an orphan's parent may be the user's session manager.
    """
    parent = os.getppid()
    try:
        with open(f"/proc/{parent}/cmdline", "rb") as file:
            if b"gen_sweep.launcher" in file.read():
                return parent
    except OSError:
        pass
    return os.getpid()


waits = not os.environ.get("NEVER_WAITS")
done, starts_again = 0, mode != "resume" and os.path.exists(path)
if mode == "resume" and os.path.exists(path):
    with open(path) as file:
        done = len(file.readlines())
with (
    open(path, "w" if mode == "overwrite" else "a", buffering=1) as log,
    open("ran", "a", 1) as ran,
):
    for step in range(done + 1, 11):
        time.sleep(float(os.environ.get("SECONDS_EACH", 0.02)))
        while fate == "slow" and not os.path.exists("go"):
            time.sleep(0.05)
        if fate == "fail" and step == 2:
            sys.exit("RuntimeError: it broke")
        score = float("nan") if fate == "nan" and step > 1 else final * step / 10
        ran.write(f"{os.environ['GEN_SWEEP_JOB_ID']} {step} {os.getpid()} {worker()}\n")
        log.write(json.dumps({"step": 10 * step, "score": score}) + "\n")
        if os.environ.get("PRINTS"):
            print("score", score, flush=True)
        if starts_again and mode == "overwrite" and step == 1:
            time.sleep(1.5)  # the same values in the same file show a restart only for so long
        # Where only its prints are read, its first rung is the third of them.
        while waits and step in (3, 6) and asked() in (3 if step == 3 else None, 10 * step):
            time.sleep(0.05)
