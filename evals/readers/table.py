"""Plain CSV and JSONL: a row for each case or repeat, with a case id and scores.

One file may hold several versions, as a column that names each row's version or as columns for each version.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from livegate.core.evidence import PASS_RATE, lower_is_better
from livegate.core.results import Attempt
from livegate.evals.readers import cells
from livegate.evals.readers.content import Content
from livegate.evals.readers.grid import Grid, grid_of
from livegate.evals.readers.reading import (
    ID_NAMES,
    Picks,
    Reading,
    case_id,
    find,
    listed,
    pick_version,
    several_versions,
    unreadable,
    word,
)


def _words(text: str) -> set[str]:
    return set(text.split())


_ID_TIERS = (
    *ID_NAMES,
    _words("case testcase casename testname"),
    _words("test sample example scenario name key"),
)
_INPUTS = _words("question input prompt query description task")
_VERSIONS = _words("version agentversion promptversion variant model provider agent experiment arm")
_METRICS = _words("metric metricname scorer evaluator criterion")
_WEIGHTS = _words("weight weights caseweight")
_ERRORS = _words("error errors errormessage errored exception")
_PASSES = _words(
    "pass passed passfail passrate ispass ispassed success correct iscorrect result outcome verdict ok"
)
_SCORES = _PASSES | _words("score accuracy value grade rating")
_NEVER_SCORES = (
    _words(
        "index idx no nr row repeat epoch trial attempt run seed date timestamp createdat threshold temperature"
    )
    | _words(
        "expected expectedoutput answer output response actual target reference note notes comment comments"
    )
    | _INPUTS
    | _VERSIONS
    | _METRICS
).union(*_ID_TIERS)
_VERSION_IN_NAME = re.compile(
    r"(?<![^\W_])(v\d+(?:\.\d+)*|\d+(?:\.\d+){2}|baseline|candidate|before|after|old|new)(?![^\W_]|\.\d)|^\d+\.\d+$",
    re.IGNORECASE,
)


@dataclass(slots=True)
class _Scores:
    """A column read as scores. Its cells repeat, so each distinct one is read once."""

    name: str
    index: int
    values: dict[str, float] = field(default_factory=dict)
    errors: set[str] = field(default_factory=set)
    skips: set[str] = field(default_factory=set)
    says_pass: bool = False
    """Its cells spell out "pass" or "fail"."""


def read(content: Content, picks: Picks) -> Reading | None:
    grid = content.grid if content.records is None else grid_of(_rows_of(content))
    if grid is None:
        return None
    if not grid.rows:
        raise unreadable("it has no rows of results")
    names = _column_names(grid)
    id_name = find(picks.id_column, names, "--id-column") if picks.id_column else _id_column(grid, names)
    id_index = names.pop(id_name) if id_name is not None else None
    grid, has_version_column = _rows_of_version(grid, names, id_index, picks)
    weights, errored = _weights(grid, names), _error_flags(grid, names)
    columns = _score_columns(grid, names, picks)
    if not has_version_column:
        columns = _columns_of_version(columns, picks)
    _name_pass_flag(columns, picks)
    for name, uses in Counter(column.name.casefold() for column in columns).items():
        if uses > 1:
            raise unreadable(f"two columns give the score {name!r}; rename one, or pick with --score-column")
    attempts = _attempts(grid, columns, weights, errored)
    kinds = [index for name, index in names.items() if word(name) in _METRICS]
    if kinds and len(columns) == 1:
        attempts = [
            attempt._replace(
                scores={case_id(_metric_name(kind)) or name: score for name, score in attempt.scores.items()}
            )
            for attempt, kind in zip(attempts, grid.column(kinds[0]), strict=True)
        ]
    strange = [c.name for c in columns if word(c.name) not in _SCORES and not lower_is_better(c.name)]
    return Reading(
        attempts,
        ids={} if id_index is None else {"id": _ids(grid, id_index)},
        no_ids=f"no column plainly holds the case id. Pick one of {listed(names)} with --id-column",
        maybe_versions=strange if len(strange) == len(columns) > 1 else (),
    )


def _rows_of(content: Content) -> list[dict[str, object]]:
    """JSON rows, which may be wrapped as the only list of objects in one object."""
    lists = [value for value in content.document.values() if isinstance(value, list) and value]
    wrapped = [rows for rows in lists if all(isinstance(row, dict) for row in rows)]
    has_id = any(word(key) in ID_NAMES[0] for key in content.document)
    return wrapped[0] if len(wrapped) == 1 and not has_id else content.records or []


def _column_names(grid: Grid) -> dict[str, int]:
    values = [name for name in grid.header if cells.is_value(name) and not _VERSION_IN_NAME.search(name)]
    known = any(word(name) in tier for name in grid.header for tier in (*_ID_TIERS, _INPUTS))
    if (
        grid.unit == "line"
        and not known
        and any(map(cells.is_value, grid.header))
        and (values or len(grid.header) < 3)
    ):
        raise unreadable("it has no header. Name the columns in a first row, such as case_id,score")
    names: dict[str, int] = {}
    for index, name in enumerate(grid.header):
        if not name or re.fullmatch(r"unnamed: \d+|#", name, re.IGNORECASE):
            name = f"(column {index + 1})"
        if name in names and word(name) not in _NEVER_SCORES:
            raise unreadable(f"two columns are named {name!r}; rename one")
        names.setdefault(name, index)
    return names


def _id_column(grid: Grid, names: dict[str, int]) -> str | None:
    tiers = [[name for name in names if word(name.rpartition(".")[2] or name) in tier] for tier in _ID_TIERS]
    tiers.append([name for name in names if word(name) in _INPUTS])
    if found := next(filter(None, tiers), None):
        if len(found) > 1:
            found = [name for name in found if _is_unique(grid.column(names[name]))] or found
    else:
        found = [
            name
            for name, index in names.items()
            if word(name) not in _NEVER_SCORES | _SCORES
            and (
                _is_id_name(name)
                or (_is_unique(column := grid.column(index)) and not cells.is_value(column[0]))
            )
        ]
    if len(found) > 1:
        raise unreadable(f"the case id could be any of {listed(found)}. Pick one with --id-column")
    return found[0] if found else None


def _is_unique(column: list[str]) -> bool:
    return all(column) and len(set(column)) == len(column)


def _is_id_name(name: str) -> bool:
    return re.search(r"[\W_](?i:id)$|[a-z]I[Dd]$", name) is not None


def _ids(grid: Grid, index: int) -> list[str]:
    column = grid.column(index)
    if "" in column:
        raise unreadable(
            f"{grid.place(column.index(''))} has results but no case id in {grid.header[index]!r}"
        )
    return [case_id(cells.unguarded(cell) if cell[0] in "='" else cell) for cell in column]


def _rows_of_version(
    grid: Grid, names: dict[str, int], id_index: int | None, picks: Picks
) -> tuple[Grid, bool]:
    """The rows of the picked version, if some column says which version each row is for."""
    ids = [""] * len(grid.rows) if id_index is None else grid.column(id_index)
    columns = [grid.column(index) for name, index in names.items() if word(name) in _VERSIONS]
    if picks.label and not any(
        picks.label.casefold() in map(str.casefold, set(column)) for column in columns
    ):
        # A label may be a value in a column of any name.
        others = (grid.column(index) for index in names.values())
        columns += [column for column in others if picks.label in column and picks.label not in names][:1]
    # A column that changes only between cases describes the cases, unless it is plainly a version.
    telling = [
        column
        for column in columns
        if len(set(zip(ids, map(str.casefold, column), strict=True))) > len(set(ids))
    ]
    telling = telling or [
        grid.column(index) for name, index in names.items() if word(name).endswith("version")
    ]
    if not telling:
        return grid, False
    spellings: dict[str, str] = {}
    labels = [
        spellings.setdefault((label := " / ".join(row)).casefold(), label)
        for row in zip(*telling, strict=True)
    ]
    chosen = pick_version({label: label.split(" / ") for label in spellings.values()}, picks)
    return grid.only([label == chosen for label in labels]), True


def _take(names: dict[str, int], known: set[str]) -> list[tuple[str, int]]:
    return [(name, names.pop(name)) for name in list(names) if word(name) in known]


def _weights(grid: Grid, names: dict[str, int]) -> list[float | None]:
    for name, index in _take(names, _WEIGHTS):
        column = _read_column(grid, name, index, None, insist=True)
        if column and min(column.values.values(), default=0) < 0:
            raise unreadable(f"the column {name!r} has a negative weight")
        if column:
            return [column.values.get(cell) for cell in grid.column(index)]
    return [None] * len(grid.rows)


def _error_flags(grid: Grid, names: dict[str, int]) -> list[bool]:
    columns = [grid.column(index) for _, index in _take(names, _ERRORS)]
    fine = {cell for column in columns for cell in set(column) if cells.is_missing(cell) or _is_no(cell)}
    return [not fine.issuperset(row) for row in zip(*columns, strict=True)] or [False] * len(grid.rows)


def _is_no(cell: str) -> bool:
    return cells.FLAGS.get(cell.casefold()) == 0 or cell in ("0", "0.0", "0,0")


def _score_columns(grid: Grid, names: dict[str, int], picks: Picks) -> list[_Scores]:
    if picks.score_columns:
        wanted = [name for name in names if any(_is_picked(name, pick) for pick in picks.score_columns)]
        if not wanted:
            raise unreadable(f"--score-column must name one of {listed(names)}")
    else:
        wanted = [
            n
            for n in names
            if word(n) not in _NEVER_SCORES and not _is_id_name(n) and not n.startswith("(column")
        ]
    mark = next(filter(None, (cells.proven_mark(grid.column(names[name])[:1000]) for name in wanted)), None)
    columns = [
        column
        for name in wanted
        if (
            column := _read_column(
                grid, name, names[name], mark, insist=bool(picks.score_columns) or word(name) == "score"
            )
        )
    ]
    if not columns:
        raise unreadable(
            f"no column holds scores or pass/fail results. Pick one of {listed(names)} with --score-column"
        )
    return columns


def _is_picked(name: str, pick: str) -> bool:
    return word(pick) in (word(name), word(_VERSION_IN_NAME.sub("", name)) or None)


def _read_column(
    grid: Grid, name: str, index: int, mark: cells.Mark | None, *, insist: bool
) -> _Scores | None:
    """The column's scores, or `None` if it is text. A stray word among scores is an error, never a gap."""
    texts = grid.column(index)
    uses = Counter(texts)
    mark = cells.proven_mark(uses) or mark
    column, strays = _Scores(_metric_name(name), index), []
    for cell in uses:
        folded = cell.casefold()
        try:
            value = cells.FLAGS[folded] if folded in cells.FLAGS else cells.number(cell, mark)
        except ValueError:
            raise unreadable(
                f"{grid.place(texts.index(cell))}: the comma in {cell!r} under {name!r} could mark decimals or "
                "thousands. Save numbers with a decimal point and no thousands separator"
            ) from None
        if value is not None:
            column.values[cell] = value
            column.says_pass |= folded in cells.VERDICTS
        elif folded in cells.ERRORS:
            column.errors.add(cell)
        elif folded in cells.SKIPS:
            column.skips.add(cell)
        elif not cells.is_missing(cell):
            strays.append(cell)
    if word(name) == "status" and not insist and not any(cell.casefold().startswith("pass") for cell in uses):
        # "ok" or "success" here says that the case ran, not that its answer was right.
        failed = {cell for cell, value in column.values.items() if not value}
        return _Scores(column.name, index, errors=column.errors | failed, skips=column.skips)
    if not strays:
        return column if column.values or insist or word(name) in _SCORES else None
    if insist or sum(uses[cell] for cell in column.values) >= sum(uses[cell] for cell in strays):
        raise unreadable(
            f"{grid.place(texts.index(strays[0]))}: {strays[0][:60]!r} under {name!r} is neither a number nor "
            "pass or fail. Correct it, or name the columns to read with --score-column"
        )
    return None


def _metric_name(header: str) -> str:
    """A header as a metric's name. Capitals that only style a heading are dropped; those of `latencyMs` stay."""
    name = " ".join(header.split())
    return case_id(name if re.search("[a-z][A-Z]", name) else name.lower())


def _columns_of_version(columns: list[_Scores], picks: Picks) -> list[_Scores]:
    """Where each version has columns of its own, the picked one's, named without it."""
    found = (match[0] for column in columns if (match := _VERSION_IN_NAME.search(column.name)))
    versions = list(dict.fromkeys(found))
    if picks.label is None and len(versions) < 2:
        return columns
    label = re.compile(rf"(?<![^\W_]){re.escape(picks.label or picks.role)}(?![^\W_]|\.\d)", re.IGNORECASE)
    own = [column for column in columns if word(column.name) == word(picks.label or "")]
    own = own or [column for column in columns if label.search(column.name)]
    if not own:
        if picks.label is None:
            raise several_versions(versions, picks.role)
        choices = listed(versions or [column.name for column in columns])
        raise unreadable(f"--{picks.role}-label {picks.label!r} must name one of {choices}")
    for column in own:
        # A label that is a whole header, such as "v2 score", leaves the same name as its version would.
        rest = (_VERSION_IN_NAME if versions else label).sub("", column.name).strip(" _-:.()[]")
        is_flag = all(cell.casefold() in cells.FLAGS for cell in column.values)
        column.name = rest or ("pass" if is_flag else "score")
    return own


def _name_pass_flag(columns: list[_Scores], picks: Picks) -> None:
    flags = [column for column in columns if column.values and set(column.values.values()) <= {0, 1}]
    # Numbers under "result" are a score, even if they happen to be all 0 or 1.
    named = [
        column
        for column in flags
        if word(column.name) in _PASSES | {"status"}
        and (word(column.name) != "result" or not any(map(cells.marks, column.values)))
    ]
    spelled = [column for column in flags if column.says_pass]
    picked = [c for c in flags if len(picks.score_columns) == 1 and not any(map(cells.marks, c.values))]
    found = named or (spelled if len(spelled) == 1 else picked)
    if len(found) > 1:
        choices = listed(column.name for column in found)
        raise unreadable(f"the pass flag could be any of {choices}. Pick with --score-column")
    for column in found:
        column.name = PASS_RATE


def _attempts(
    grid: Grid, columns: list[_Scores], weights: list[float | None], errored: list[bool]
) -> list[Attempt]:
    has_flag = any(column.name == PASS_RATE for column in columns)
    marked = [column for column in columns if column.errors or column.skips]
    attempts = []
    for row, weight, failed in zip(grid.rows, weights, errored, strict=True):
        scores = {c.name: c.values[row[c.index]] for c in columns if row[c.index] in c.values}
        if failed or (marked and any(row[c.index] in c.errors for c in marked)):
            attempts.append(Attempt({}, errored=True, weight=weight))
        elif marked and PASS_RATE not in scores and any(row[c.index] in c.skips for c in marked):
            attempts.append(Attempt({}, skipped=True, weight=weight))
        else:
            attempts.append(Attempt(scores, has_flag and PASS_RATE not in scores, False, weight))
    return attempts
