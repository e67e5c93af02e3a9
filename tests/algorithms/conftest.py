import os

import pytest
import torch

# SMAX plays only a few dozen steps here, which would not repay the time that optimising it takes.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
