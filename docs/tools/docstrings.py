"""A Griffe extension that turns the reStructuredText of PyG-style docstrings into Markdown.

Equations are drawn while the site is built, so that a reader's browser needs no script for them.
"""

import base64
import html
import io
import re
from functools import cache
from typing import Any

import griffe
import matplotlib
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import math_to_image

_BLOCK = re.compile(r"^\.\. math::\n((?: {4}.*(?:\n|$)|\n)+)", re.MULTILINE)
_INLINE = re.compile(r":math:`([^`]+)`")
_LINK = re.compile(r"`([^`<]+?)\s+<(https?://[^>]+)>`_")
# Matplotlib's TeX has no alignment marks, no sizes for brackets, and fewer names.
_PLAINER_TEX = {
    r", &": r", \\qquad",
    r"&|\\Big": "",
    r"\\bmod": r"\\ \\mathrm{mod}\\ ",
    r"\\([lg]e)\b": r"\\\1q",
    r"\s+": " ",
}
_FONT = FontProperties(size=13, math_fontfamily="cm")


@cache
def _picture(latex: str, kind: str) -> str:
    for pattern, replacement in _PLAINER_TEX.items():
        latex = re.sub(pattern, replacement, latex)
    svg = io.BytesIO()
    with matplotlib.rc_context({"savefig.transparent": True}):
        depth = math_to_image(f"${latex}$", svg, _FONT, format="svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    # As entities, Markdown takes none of the TeX for its own marks.
    text = re.sub(r"[\\_*\[\]|]", lambda mark: f"&#{ord(mark[0])};", html.escape(latex))
    return f'<img class="{kind}" alt="{text}" style="vertical-align: {-depth}pt" src="{source}">'


def _equations(block: re.Match[str]) -> str:
    return "".join(_picture(line, "equation") for line in block[1].strip().split("\n\n")) + "\n\n"


def as_markdown(text: str) -> str:
    text = _LINK.sub(lambda link: f"[{' '.join(link[1].split())}]({link[2]})", text)
    text = _INLINE.sub(lambda math: _picture(math[1], "symbol"), _BLOCK.sub(_equations, text))
    return text.replace("\nExample:\n", "\nExamples:\n")


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """Leave out what `__init__` merely stores. Documented attributes and fields stay."""
        for name, member in list(cls.members.items()):
            if isinstance(member, griffe.Attribute) and not (member.docstring or member.annotation):
                cls.del_member(name)
