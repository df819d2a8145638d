"""A changed field of a definition, word by word, with long unchanged stretches left out."""

import json
import re
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

CONTEXT = 90
LONGEST_CHANGE = 20_000
_MOST_PAIRS = 90_000
"""Matching is quadratic at worst. Past this, words give way to lines, and lines to one replacement."""


class Piece(NamedTuple):
    kind: Literal["same", "gone", "new", "gap"]
    text: str


def compare(before: Any, after: Any) -> list[Piece]:
    texts = _text(before), _text(after)
    if texts[0] == texts[1]:
        texts = json.dumps(before), json.dumps(after)
    for pattern in (r"\w+(?:\.\w+)*|\W", r"[^\n]*\n|[^\n]+"):
        old, new = (re.findall(pattern, text) for text in texts)
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        head, tail = old[:start], old[len(old) - end :]
        old, new = old[start : len(old) - end], new[start : len(new) - end]
        if small := len(old) * len(new) <= _MOST_PAIRS:
            break
    runs = [["".join(head), "", ""]]
    steps = (
        SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if small
        else [("replace", 0, len(old), 0, len(new))]
    )
    for tag, a, b, c, d in steps:
        gone, added = "".join(old[a:b]), "".join(new[c:d])
        # A space or a dot that two changes happen to share would only chop the sentence up.
        if tag == "equal" and len(gone) > 3:
            runs.append([gone, "", ""])
        else:
            runs[-1][1:] = runs[-1][1] + gone, runs[-1][2] + added
    runs.append(["".join(tail), "", ""])
    pieces = []
    for same, gone, added in runs:
        pieces += [*_unchanged(same), *_changed("gone", gone), *_changed("new", added)]
    return [piece for piece in pieces if piece.text]


def _shared(old: list[str], new: list[str]) -> int:
    """How many items both start with."""
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    line = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return line if len(line) <= 200 else json.dumps(value, ensure_ascii=False, sort_keys=True, indent=1)


def _unchanged(text: str) -> list[Piece]:
    if len(text) <= 3 * CONTEXT:
        return [Piece("same", text)]
    return [Piece("same", text[:CONTEXT]), Piece("gap", "…"), Piece("same", text[-CONTEXT:])]


def _changed(kind: Literal["gone", "new"], text: str) -> list[Piece]:
    more = len(text) - LONGEST_CHANGE
    return [
        Piece(kind, text[:LONGEST_CHANGE]),
        Piece("gap", f"{more:,} more characters changed" if more > 0 else ""),
    ]
