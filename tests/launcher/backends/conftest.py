import os

import pytest
from support.lab import require_programs, unavailable
from support.slurm import PROGRAMS, Cluster
from support.sshd import Fleet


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
        unavailable("slurmd and its simulated GPUs need root")
    cluster = Cluster(max_array_size=4)
    yield cluster
    cluster.close()


@pytest.fixture
def slurm(lab, cluster):
    lab.env |= cluster.env
    yield cluster
    cluster.clear()
