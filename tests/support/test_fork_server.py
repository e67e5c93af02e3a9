"""Most tests run `gen-sweep` in a fork. These check that a fork and the executable do the same."""

import pytest
from support.fork_server import ForkServer
from support.lab import BIN, is_running, wait_until
from support.results import scored_sweep

SAYS_WHERE_IT_RUNS = """
import atexit, os, sys
print(sys.argv, sys.path, os.getcwd(), sorted(os.environ.items()), os.listdir("/proc/self/fd"))
print(repr(sys.stdin.read()), sys.stdout.errors, sys.stdout.seekable(), "é\\udcff\\r\\n")
atexit.register(print, "the end", file=sys.stderr)
"""


@pytest.mark.parametrize(
    "ending", ["sweep = Sweep('study', 'true')", "1 / 0", "os.kill(os.getpid(), 9)"]
)
def test_a_fork_sees_and_says_what_the_executable_does(lab, ending):
    lab.write(SAYS_WHERE_IT_RUNS + ending)
    results = []
    for lab.forks in (True, False):
        result = lab.gen_sweep("exp.py", "--dry-run", code=None, env={"NOTE": "é"})
        results.append((result.returncode, result.stdout, result.stderr))
    assert results[0] == results[1]


def test_each_command_imports_what_it_needs_in_a_new_interpreter(lab):
    """A fork has every module already, so it would hide a missing or circular import."""
    lab.forks = False
    scored_sweep(lab, exclusive={"seed": [1]}, metric="eval/return")
    for command in ("status", "logs", "report", "best", "stop", "clean", "doctor"):
        lab.gen_sweep(command, "exp.py")
    assert "none of these jobs" in lab.gen_sweep("steer", "exp.py", "--pause", code=None).stderr
    lab.gen_sweep("rerun", "exp.py", "--where", "seed=1", "--no-tmux")
    lab.gen_sweep("completion", "bash")
    lab.gen_sweep("init")


def test_a_command_that_hangs_is_killed_and_the_next_one_runs(lab):
    lab.write("import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)")
    server = ForkServer()

    def run(*arguments, timeout=90):
        return server.run([BIN / "gen-sweep", *arguments], lab.directory, lab.env, timeout)

    run("--version")
    with pytest.raises(TimeoutError):
        run("exp.py", timeout=3)
    wait_until(lambda: not is_running(int((lab.directory / "pid").read_text())))
    assert run("--version").returncode == 0
    server.close()
