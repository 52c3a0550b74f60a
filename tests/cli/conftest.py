import pytest

from graphtraj.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder, checks its exit status and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0, warning=""):
        with pytest.raises(SystemExit) as exit_:
            main(line.split())
        printed = capsys.readouterr()
        assert exit_.value.code == status, printed.err
        assert warning in printed.err
        return printed.err if status else printed.out

    return command
