"""`make demo`: run a small PPO sweep on a tmux server of its own, then report on it."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXPERIMENT = "experiments/ppo_demo.py"
GEN_SWEEP = [sys.executable, "-m", "gen_sweep.launcher"]


def main() -> int:
    os.chdir(ROOT)
    shutil.rmtree("runs/ppo_demo", ignore_errors=True)  # or a second demo would have nothing to do
    if shutil.which("tmux"):
        code = run_in_tmux()
    else:
        print("tmux is not installed (sudo apt install tmux), so this runs in the foreground.")
        code = subprocess.call([*GEN_SWEEP, "run", EXPERIMENT, "--no-tmux"])
    print(flush=True)
    outputs = ["-o", "runs/ppo_demo/curves.png", "-o", "runs/ppo_demo/report.html"]
    report = [*GEN_SWEEP, "report", EXPERIMENT, "--metric", "eval/return", *outputs]
    return subprocess.call(report) or code


def run_in_tmux() -> int:
    with tempfile.TemporaryDirectory(prefix="demo-") as private:
        env = {name: value for name, value in os.environ.items() if name != "TMUX"}
        env["TMUX_TMPDIR"] = private
        workspace = Path(private, "run_all.json")
        command = [*GEN_SWEEP, "run", EXPERIMENT, "--wait", "-o", str(workspace)]
        watching = sys.stdin.isatty() and sys.stdout.isatty()
        sweep = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        viewer = None
        try:
            assert sweep.stderr is not None
            for line in sweep.stderr:
                if line.startswith("Started."):
                    break
                print(line, end="", file=sys.stderr)
            if sweep.poll() is None:
                print(f"Training. To watch: TMUX_TMPDIR={private} tmux attach", file=sys.stderr)
                if watching:
                    time.sleep(3)  # long enough to read the summary
                    viewer = subprocess.Popen(["tmux", "attach"], env=env)
            sweep.stderr.read()
            return sweep.wait()
        except KeyboardInterrupt:
            return 130
        finally:
            subprocess.run(["tmux", "kill-server"], env=env, capture_output=True)
            if viewer:
                viewer.wait()


if __name__ == "__main__":
    sys.exit(main())
