import os
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from graphtraj import ops

CPU_ONLY = ("test_threads.py", "test_torch_features.py", "test_against_torch_scatter.py")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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


def pytest_generate_tests(metafunc):
    """The suites of ops and layers run on a GPU too, or on Triton's kernels in its interpreter."""
    path = metafunc.definition.path
    if path.parent.name not in ("ops", "nn") or path.name in CPU_ONLY:
        return
    places = [("cpu", "auto")]
    if os.environ.get("TRITON_INTERPRET") == "1":
        places = [("cpu", "triton")]
    elif torch.cuda.is_available():
        places += [("cuda", "auto")] + [("cuda", "triton")] * bool(find_spec("triton"))
    if places != [("cpu", "auto")]:
        metafunc.parametrize("_place", places, indirect=True, ids="-".join)


@pytest.fixture(autouse=True)
def _place(request, monkeypatch):
    device, backend = getattr(request, "param", ("cpu", "auto"))
    if device == "cuda":
        if request.node.get_closest_marker("cpu_only"):
            pytest.skip("of the CPU's kernels alone")
        # Tests ask for float32's digits, and some for the same bits twice.
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
        torch.use_deterministic_algorithms(backend == "auto", warn_only=True)
        request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    with torch.device(device) if device != "cpu" else nullcontext(), ops.backend(backend):
        yield
