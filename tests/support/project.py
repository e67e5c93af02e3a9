"""A small project whose score shows which version of each file ran."""

from pathlib import Path

import gen_sweep.launcher as gs

TRAIN = '''"""Trains."""
import argparse, json, os, time
import model

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--x", type=float, default=0)
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--wait_at", type=int)
arguments, _ = parser.parse_known_args()
folder = os.environ["GEN_SWEEP_JOB_DIR"]
with open("starts.txt", "a") as starts:
    starts.write(folder + "\\n")
state = folder + "/state"
done = int(open(state).read()) if os.path.exists(state) else 0
for step in range(done + 1, arguments.steps + 1):
    while step == arguments.wait_at and not os.path.exists("go"):
        time.sleep(0.02)
    score = model.score(step) + arguments.x + arguments.seed + float(os.environ.get("BONUS", 0))
    with open(folder + "/log.jsonl", "a") as log:
        log.write(json.dumps({"step": step, "score": score}) + "\\n")
    with open(state, "w") as file:
        file.write(str(step))
'''
MODEL = "def score(step):\n    return 100\n"


def write_project(**settings):
    write("train.py", TRAIN)
    write("model.py", MODEL)
    write_sweep(**settings)


def write_sweep(**settings):
    Path("exp.py").write_text(f"from gen_sweep.launcher import Sweep\nsweep = {sweep(**settings)}")


def write_stages(*stages):
    lines = [f"stage{number} = {sweep(**stage)}" for number, stage in enumerate(stages)]
    Path("exp.py").write_text("\n".join(["from gen_sweep.launcher import Sweep", *lines]))


def sweep(**settings):
    common = {"name": "study", "command": "{python} -B train.py", "metric": "score"}
    common |= {"exclusive": {"seed": [1]}, "monitors": [], "gpus": [], "parallel": 1}
    return f"Sweep(**{common | settings!r})"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def run(**keywords):
    launch = gs.run("exp.py", tmux=False, **keywords)
    assert launch.ok, [(job.state, job.error) for job in gs.status("exp.py")]
    return launch


def starts():
    return len(Path("starts.txt").read_text().splitlines())


def outdated(source="exp.py"):
    return [job.outdated for job in sorted(gs.status(source), key=lambda job: job.started or 0)]


def means(**keywords):
    return [(group.mean, group.n) for group in gs.report("exp.py", **keywords).groups]


def files_used():
    [version] = gs.changes("exp.py")
    return version.files
