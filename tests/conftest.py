import os
from pathlib import Path

import hypothesis
import pytest
from support.lab import Lab

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, on tiny networks


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def reference_data():
    """Recorded episodes and trained actors that are not ours to ship. See docs/development.md."""
    if not (folder := os.environ.get("GEN_SWEEP_REFERENCE_DATA")):
        pytest.skip("GEN_SWEEP_REFERENCE_DATA is not set")
    return Path(folder)
