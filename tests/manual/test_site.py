"""The site builds, has the whole public API, and loads nothing from other hosts."""

import re
import subprocess
import sys
from importlib import import_module

import pytest

from tests.manual.blocks import ROOT

pytestmark = pytest.mark.manual

PACKAGES = "ops", "graphs", "nn", "models", "tracking", "forecasting", "nowcasting"


def test_the_site(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr

    for package in PACKAGES:
        page = (tmp_path / "api" / f"{package}.html").read_text(encoding="utf-8")
        for name in import_module(f"graphtraj.{package}").__all__:
            assert f'id="graphtraj.{package}.{name}"' in page
        assert not re.findall(r":math:|math::|</code>_", page)  # reStructuredText that was left

    remote = r"""(?:\bsrc=|<link [^>]*href=|url\(|@import )["']?(?:https?:)?//[^\s>]*"""
    for file in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not re.findall(remote, file.read_text(encoding="utf-8")), file
