import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.triton
@pytest.mark.parametrize(("architecture", "dtype"), [("80", "float32"), ("90", "bfloat16")])
def test_every_kernel_compiles(architecture, dtype):
    command = [sys.executable, "-m", "tests.gpu.compile_all", architecture, dtype]
    environment = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert done.returncode == 0, done.stderr[-3000:]
    sources = "".join(file.read_text() for file in (ROOT / "graphtraj/ops/gpu").glob("*.py"))
    assert set(done.stdout.split()) == set(re.findall(r"(?<!def )\blaunch\(\s*(\w+),", sources))
