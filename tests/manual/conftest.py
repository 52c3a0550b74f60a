import runpy

import pytest

from graphtraj.forecasting import ethucy


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Runs a script as `python` would, in a scratch folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    # Generated files stand in for the benchmark's, and so would fail its checksums.
    monkeypatch.setattr(ethucy, "download", lambda *_: None)

    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [str(script), *arguments])
        return runpy.run_path(str(script), run_name="__main__")

    return run
