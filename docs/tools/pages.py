"""MkDocs hooks that make the home page of the README, and a page of the example scripts."""

import ast
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]


def _example(script: Path) -> str:
    source = script.read_text(encoding="utf-8")
    summary = (ast.get_docstring(ast.parse(source)) or "").partition("\n\n")[0]
    return f"## {script.stem}\n\n{summary}\n\n```python\n{source}```\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    examples = "\n".join(map(_example, sorted(ROOT.glob("examples/*.py"))))
    heading = (
        "# Examples\n\nThe scripts in `examples/`. Without arguments, each runs on simulated data."
    )
    files.append(File.generated(config, "examples.md", content=f"{heading}\n\n{examples}"))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Links to the repository's files lead to their pages on the site."""
    markdown = re.sub(r"\]\((?:\.\./)?examples/(\w+)\.py\)", r"](examples.md#\1)", markdown)
    return markdown.replace("](examples/)", "](examples.md)").replace(
        "](../README.md", "](index.md"
    )
