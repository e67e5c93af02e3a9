import gc
import os
import re
import sys
import types
from pathlib import Path

import hypothesis
import pytest
from support.lab import Lab, require_programs
from support.slurm import PROGRAMS, Cluster
from support.sshd import Fleet

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, on tiny networks

MUST_RUN_EVERYTHING = bool(os.environ.get("GEN_SWEEP_TEST_EVERYTHING"))
REFERENCE_DATA = os.environ.get("GEN_SWEEP_REFERENCE_DATA")
CANNOT_BE_INSTALLED = re.compile(r"GPU|CUDA|GEN_SWEEP_REFERENCE_DATA is none")
# These have the longest tests. Left until last, each would keep one core busy while others idle.
RUN_FIRST = ("test_docs.py", "test_installing.py")


def pytest_addoption(parser):
    parser.addoption("--smaclite", action="store_true", help="also test on the installed SMAClite")


def pytest_report_header(config):
    if not config.getoption("smaclite"):
        return "Tests on the real SMAClite are left out. Install it, and give --smaclite."
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from the modules that collection imports, such as torch."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A test is in the fast tier unless it calls the command, needs a server, or is marked."""
    if not config.getoption("smaclite"):  # it is not on PyPI, so CI cannot install it
        left_out = [item for item in items if item.get_closest_marker("smaclite")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
    for item in items:
        fixtures = set(item.fixturenames)
        calls_command = "lab" in fixtures and "here" not in fixtures
        if calls_command or fixtures & {"fleet", "cluster"}:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.name not in RUN_FIRST)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failing_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failing_if_skipped((yield))


def failing_if_skipped(report):
    """CI installs all that can be installed, so there a skip would hide a test that never runs."""
    if MUST_RUN_EVERYTHING and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if not CANNOT_BE_INSTALLED.search(reason):
            report.outcome, report.longrepr = "failed", f"No test may skip in CI. {reason}"
    return report


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def here(lab, monkeypatch):
    """The lab, with this process inside it: in its folder, and with only its variables."""
    monkeypatch.chdir(lab.directory)
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in lab.env.items():
        monkeypatch.setenv(name, value)
    return lab


@pytest.fixture
def fleet(lab):
    require_programs("ssh", "sshd", "rsync")
    fleet = Fleet(lab)
    yield fleet
    fleet.close()


@pytest.fixture(scope="module")
def cluster():
    require_programs(*PROGRAMS)
    if os.getuid():
        pytest.skip("slurmd and its simulated devices need root")
    cluster = Cluster(max_array_size=4)
    yield cluster
    cluster.close()


@pytest.fixture
def slurm(lab, cluster):
    lab.env |= cluster.env
    yield cluster
    cluster.clear()


@pytest.fixture
def reference_data():
    """Recorded episodes and trained actors that are not ours to ship. See docs/development.md."""
    if REFERENCE_DATA in (None, "", "none"):
        pytest.skip(f"GEN_SWEEP_REFERENCE_DATA is {REFERENCE_DATA or 'not set'}")
    return Path(REFERENCE_DATA)


@pytest.fixture(scope="session")
def sacred():
    installed = type("WorkingSet", (list,), {"by_key": {}})()
    with pytest.MonkeyPatch.context() as patch:  # it imports this, which setuptools has dropped
        patch.setitem(
            sys.modules,
            "pkg_resources",
            types.SimpleNamespace(resource_filename=lambda *_: os.devnull, working_set=installed),
        )
        import sacred.arg_parser
    return sacred
