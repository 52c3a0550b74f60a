import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from graphtraj.cli.process import as_a_command
from graphtraj.graphs.neighbours import linked_pairs
with as_a_command():
    for kind in (np.int64, np.int32):
        linked_pairs(np.array([[1], [0]], kind), True)
"""


def test_only_a_command_that_compiles_says_so_and_only_once(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM]
    runs = [subprocess.run(command, env=environment, capture_output=True, check=True) for _ in "12"]
    assert [run.stderr.count(b"Compiling kernels") for run in runs] == [1, 0]
