"""The code of the README and of every page runs, as docs/contributing.md describes."""

import re
import shutil
from importlib.util import find_spec
from itertools import dropwhile
from pathlib import Path

import pytest

from graphtraj.cli import main
from tests.manual.blocks import PAGES, ROOT, blocks_of
from tests.manual.samples import write_samples

pytestmark = pytest.mark.manual

NOT_CODE = ("", "text", "csv", "json", "ini", "toml")
CHECKED_ELSEWHERE = ("pip", "git", "make", "pytest")
SMALL_STEPS = {
    "track": "--batch-size 1 --simulated 1",
    "forecast": "--batch-size 4",
    "nowcast": "--set batch_size=1 --set crop=48",
}


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    write_samples(folder := tmp_path_factory.mktemp("samples"))
    return folder


def graphtraj(arguments):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    assert exit_.value.code == 0, f"graphtraj {' '.join(arguments)}"


def cut_short(arguments):
    """A training command of two steps. Of an option that is given twice, the last counts."""
    if arguments[0] != "train":
        return arguments
    length = "windows_per_epoch=2" if "mpntrack" in arguments else "steps_per_epoch=2"
    return [*arguments, "--epochs", "1", "--set", length, *SMALL_STEPS[arguments[1]].split()]


def run_command(words, run_script):
    match list(dropwhile(re.compile(r"\w+=").match, words)):
        case ["graphtraj", *arguments]:
            graphtraj(cut_short(arguments))
            if "-o" in arguments:
                assert Path(arguments[arguments.index("-o") + 1]).exists()
        case ["python", "-m", module, *_] if module.startswith("benchmarks"):
            assert find_spec(module), module
        case ["python", script, *arguments]:
            run_script(ROOT / script, *arguments)
        case [program, *_]:
            assert program in CHECKED_ELSEWHERE, f"mark the block as not run: {' '.join(words)}"


def check_without_running(block):
    if block.language == "python":
        block.compiled()
        return
    for words in block.commands():
        for program in {"graphtraj", "graphtraj.cli"} & set(words):
            graphtraj([*words[words.index(program) + 1 :], "--help"])  # refuses unknown options


def provide(block):
    """A file that a page shows. Where it shows only the start of a sample, the headers agree."""
    if (file := Path(block.title)).exists():
        assert file.read_text().splitlines()[0] == block.code.splitlines()[0]
    else:
        file.write_text(block.code)


def run_page(page, run_script):
    variables = {"__name__": "__main__"}
    for block in blocks_of(page):
        assert block.language in ("python", "sh", *NOT_CODE), f"{page}:{block.line}"
        if block.language in NOT_CODE:
            if block.title:
                provide(block)
        elif block.exemption:
            check_without_running(block)
        elif block.language == "python":
            exec(block.compiled(), variables)
        else:
            for words in block.commands():
                run_command(words, run_script)


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, samples, run_script, tmp_path):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    run_page(page, run_script)
    if (drawn := tmp_path / "images").exists():
        kept = ROOT.glob("docs/**/*.png")
        assert {file.name for file in drawn.iterdir()} == {file.name for file in kept}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\n1 / 0\n```", ZeroDivisionError),
        ("- item\n\n  ```python\n  1 / 0\n  ```", ZeroDivisionError),
        ("<!-- not run: why -->\n```python\npass\n```\n```python\n1 / 0\n```", ZeroDivisionError),
        ("<!-- not run: why -->\n```python\nnot python code\n```", SyntaxError),
        ("<!-- not run: why -->\n```sh\nsrun graphtraj demo --gone\n```", AssertionError),
        ("```sh\ngraphtraj track missing.txt -o tracks.txt\n```", AssertionError),
        ("```sh\nsrun graphtraj demo\n```", AssertionError),
        ("```bash\ngraphtraj demo\n```", AssertionError),
    ],
)
def test_a_wrong_page_fails(text, error, run_script, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(error):
        run_page(page, run_script)
