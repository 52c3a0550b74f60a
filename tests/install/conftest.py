import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def _succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def succeed():
    """Runs a command that must succeed, and returns what it printed."""
    return _succeed


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The folder with the sdist and the wheel."""
    folder = tmp_path_factory.mktemp("dist")
    _succeed(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


@pytest.fixture(scope="session")
def environment(dist):
    """A new environment outside the checkout, with the wheel and its core dependencies alone."""
    with tempfile.TemporaryDirectory() as name:  # pytest would keep these gigabytes
        _succeed(sys.executable, "-m", "venv", name)
        (wheel,) = dist.glob("*.whl")
        _succeed(Path(name, "bin/pip"), "install", "--constraint", ROOT / "constraints.txt", wheel)
        yield Path(name)


@pytest.fixture(scope="session")
def seal(environment):
    """The start of a command line that has no network, and cannot write to `environment`.

    It is empty on a system without Linux's user namespaces.
    """
    script = 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" 2>/dev/null && exec "$@"'
    start = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", script, environment]
    works = shutil.which("unshare") and subprocess.run([*start, "true"]).returncode == 0
    return start if works else []


@pytest.fixture
def installed(environment, seal, tmp_path):
    """Runs one of the environment's programs in a scratch folder, under `seal`."""

    def run(program, *arguments, home=tmp_path / "home", **variables):
        return subprocess.run(
            [*seal, environment / "bin" / program, *arguments],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "HOME": str(home), **variables},
            capture_output=True,
            text=True,
            timeout=900,
        )

    return run
