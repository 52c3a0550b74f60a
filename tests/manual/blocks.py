"""Finds the pages of the manual, and the code in them."""

import re
import shlex
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(
    r"(?:<!-- not run: (?P<exemption>[^\n]+) -->\s*)?"
    r'^ *```(?P<language>\w*)(?: title="(?P<title>[^"]+)")?[^\n]*\n(?P<code>.*?)^ *```$',
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str
    title: str | None
    exemption: str | None

    def compiled(self):
        """Python code whose tracebacks name the page and its line."""
        return compile("\n" * self.line + self.code, str(self.page), "exec")

    def commands(self):
        """The words of each shell command."""
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            page,
            text.count("\n", 0, found.start("code")),
            found["language"],
            dedent(found["code"]),
            found["title"],
            found["exemption"],
        )
        for found in _BLOCK.finditer(text)
    ]
