import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from graphtraj.runtime.errors import MissingExtraError, import_extra

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def command_for(extra):
    with pytest.raises(MissingExtraError, match=f"'{extra}' .No module named 'absent'") as caught:
        import_extra("absent", extra)
    return shlex.split(str(caught.value).partition("Run: ")[2])


def test_the_command_names_the_packages_of_nested_extras():
    command = command_for("national-radar")
    assert command[command.index("install") + 1 :][-6:] == [*EXTRAS["radar"], "pysteps>=2.1"]


def test_the_command_suits_the_environment(monkeypatch):
    assert command_for("video") == [sys.executable, "-m", "pip", "install", *EXTRAS["video"]]
    monkeypatch.setitem(sys.modules, "pip", None)
    assert command_for("video")[:5] == ["uv", "pip", "install", "--python", sys.executable]


def test_the_command_for_a_checkout_that_is_not_installed(monkeypatch):
    def requires(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", requires)
    assert command_for("video")[-2:] == ["--editable", f"{ROOT}[video]"]
