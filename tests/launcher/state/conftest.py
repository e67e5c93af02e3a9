import pytest
from support.lab import require_programs
from support.simulation import Simulation, write_experiment

import gen_sweep.launcher as gs


@pytest.fixture
def workers(here, monkeypatch):
    """Simulated workers. `finish_all` runs every job that can start, and returns each one's x."""
    started = []
    simulation = Simulation(monkeypatch, lambda w: started.append(w.command), lambda *_: None)

    def finish_all():
        simulation.settle()
        while simulation.busy:
            simulation.give_turn(simulation.busy[0], "finish")
            simulation.settle()
        xs = [int(command.argv[command.argv.index("--x") + 1]) for command in started]
        started.clear()
        return sorted(xs)

    simulation.finish_all = finish_all
    yield simulation
    simulation.kill_all()


@pytest.fixture
def host(here, workers):
    """The directory of a host with its own disk, on which two jobs are done."""
    require_programs("rsync")
    directory = here.home / "host"
    directory.mkdir()
    (here.home / "hosts.yaml").write_text(f"far: {{directory: {directory}}}")
    write_experiment(exclusive={"x": [1, 2]}, metric="score")
    gs.run("exp.py", hosts=here.home / "hosts.yaml", sync=True)
    assert workers.finish_all() == [1, 2]
    return directory
