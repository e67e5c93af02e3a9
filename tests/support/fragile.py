"""A stand-in for a trainer that takes a pause badly. KIND says how, and LOG where it logs.

Its score is (20 + x) times the steps that its weights have had, of ten. It appends each step that
it runs to `ran`, and waits at its rung for the worker's verdict, as learner.py does.
"""

import json
import os
import signal
import sys
import time

x = int(sys.argv[sys.argv.index("--x") + 1])
job_id, folder = os.environ["GEN_SWEEP_JOB_ID"], os.environ["GEN_SWEEP_JOB_DIR"]
kind, style = os.environ["KIND"], os.environ.get("LOG", "append")
weights = f"{folder}/model.pt"


def asked():
    steps, decisions = [0], f"{folder}/../decisions"
    for name in os.listdir(decisions):
        if name.endswith(".json"):
            with open(f"{decisions}/{name}") as file:
                record = json.load(file)
            if job_id in record.get("jobs", ()):
                steps.append(record["step"] or float("inf"))
    return max(steps)


def log(step, score):
    if style == "print":
        print("step", step, "score", score, flush=True)
        return
    row = {"score": score}
    if style != "no steps":
        row["step"] = step
    with open(path, "a") as file:
        print(json.dumps(row), file=file)


def on_pause(*_):
    if kind == "logs its end":
        log(10, (20 + x) * trained)
    if kind == "ruins its log":
        open(path, "w").close()
    sys.exit(int(kind == "refuses"))


def once(name):
    """Say whether this is the first time, in any folder."""
    is_first = not os.path.exists(name)
    open(name, "w").close()
    return is_first


trained = 0
if os.path.exists(weights):
    with open(weights) as file:
        trained = int(file.read())
has_resumed = trained > 0
path = f"{folder}/log.jsonl"
if style == "new file":
    path = f"{folder}/log-{time.time_ns()}.jsonl"
if style == "overwrite":
    open(path, "w").close()
signal.signal(signal.SIGTERM, on_pause)

offset, end = 0, 10
if has_resumed:
    if kind == "refuses" or (kind == "breaks once" and once("broken")):
        sys.exit("FileExistsError: the folder is in use")
    if kind in ("sees its lock", "logs its end"):
        sys.exit(0)
    if kind in ("counts anew", "ruins its log", "kills its worker"):
        offset = -trained
    if kind == "jumps":
        offset = trained
    if kind == "runs on":
        end += trained
    if kind == "goes back":
        trained -= 2

first = trained + 1
for step in range(first, end + 1):
    if (kind, has_resumed, step) == ("fails late", True, 8) or (kind, x, step) == ("fails", 9, 5):
        sys.exit("RuntimeError: it broke")
    with open("ran", "a") as ran:
        print(job_id, step, file=ran)
    trained = step
    with open(f"{folder}/next.pt", "w") as file:
        file.write(str(step))
    os.replace(f"{folder}/next.pt", weights)
    if kind == "kills its worker" and has_resumed and step == 10 and once("killed"):
        os.kill(os.getppid(), signal.SIGKILL)
    score = (20 + x) * step
    if kind == "diverges" and has_resumed:
        score = float("nan")
    if style != "late" or not offset:
        log(step + offset, score)
    elif step == 10:
        log(1, score)
    if kind == "stops early" and x == 9 and step == 4:
        break
    while "NEVER_WAITS" not in os.environ and not offset and step in (3, 6) and asked() == step:
        if style == "no steps" and step == 6:  # such a job is paused only once
            break
        time.sleep(0.02)
