import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    # Test processes share the cores, and OpenMP's spinning threads would starve each other.
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mot/, ethucy/, radar/ and parity/."""
    if not os.environ.get("GRAPHTRAJ_DATA"):
        pytest.skip("needs real data: set GRAPHTRAJ_DATA")
    return Path(os.environ["GRAPHTRAJ_DATA"])


@pytest.fixture
def compiled():
    """`torch.compile(fullgraph=True)`, with a backend that needs no C++ compiler."""
    torch.compiler.reset()
    return lambda function: torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.fixture(scope="session")
def tracker():
    from graphtraj import Tracker

    return Tracker.load()


@pytest.fixture(scope="session")
def forecaster():
    from graphtraj import Forecaster

    return Forecaster.load()


@pytest.fixture(scope="session")
def nowcaster():
    from graphtraj import Nowcaster

    return Nowcaster.load()
