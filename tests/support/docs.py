"""Runs the Python examples of a Markdown page, so that the docs cannot drift from the code."""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]

_FENCED = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    """How many lines of the page come before its text."""
    follows_directly: bool
    """Nothing but blank lines parts it from the block before."""


def blocks(page):
    """The fenced blocks of a page, named from the repository's root."""
    source, found, end = (ROOT / page).read_text(), [], 0
    for match in _FENCED.finditer(source):
        line = source.count("\n", 0, match.start(2))
        found.append(Block(match[1], match[2], line, not source[end : match.start()].strip()))
        end = match.end()
    return found


def run_examples(page, **names):
    """Runs the page's `python` blocks in order, in one namespace that starts with `names`, and gives it.

    A `text` block directly after one is what it must print.
    """
    found, namespace = blocks(page), {"__name__": "__main__", **names}
    assert any(block.language == "python" for block in found), f"{page} has no Python example"
    for block, after in zip(found, [*found[1:], None], strict=True):
        if block.language != "python":
            continue
        with redirect_stdout(io.StringIO()) as printed:
            # Padded, so that a traceback names the line on the page.
            exec(compile("\n" * block.line + block.text, str(ROOT / page), "exec"), namespace)
        if after and after.language == "text" and after.follows_directly:
            assert printed.getvalue() == after.text, f"{page}:{block.line} printed:\n{printed.getvalue()}"
    return namespace
