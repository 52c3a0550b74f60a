"""These tests run on a GPU, or in Triton's interpreter: see `make test-triton`."""

import os

import pytest
import torch


@pytest.fixture(autouse=True)
def device():
    pytest.importorskip("triton")
    name = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU, or TRITON_INTERPRET=1")
    with torch.device(name):
        yield name
