"""A policy as the fields of a form, and back. `core.policy` alone says what is valid."""

import re
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from starlette.datastructures import QueryParams

from livegate.core.errors import LivegateError

LABELS = {
    "comparison/maxAgeHours": "Hours old, at most",
    "comparison/sources": "Only from sources",
    "comparison/suite/id": "Suite",
    "comparison/suite/version": "Suite version",
    "evidence/minCases": "Cases, at least",
    "evidence/minWeight": "Weight, at least",
    "replay/maxErrors": "Errored",
    "replay/maxDiverged": "Diverged",
    "replay/maxStopped": "Stopped",
    "replay/maxRefusedWrites": "Refused tool calls",
    "approvals/count": "How many",
    "approvals/expiresAfterHours": "Hours to decide",
}
METRIC_LABELS = {
    "name": "Metric",
    "minCandidate": "At least",
    "maxCandidate": "At most",
    "maxDrop": "May drop by",
    "maxRise": "May rise by",
    "confidence": "Confidence",
    "k": "At k",
}

_TEXT = {"name", "comparison/suite/id", "comparison/suite/version"}
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.ASCII | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d{1,2}|\d{4,}))\s*%?", re.ASCII)


def fields_of(spec: dict[str, Any]) -> QueryParams:
    fields = [(path, _shown(_at(spec, path))) for path in (*LABELS, "approvals/role")]
    for metric in spec.get("metrics", ()):
        fields += [(f"metrics/{key}", _shown(metric.get(key))) for key in METRIC_LABELS]
    if "approvals" in spec and "role" not in spec["approvals"]:
        fields.append(("approvals/role", "senior"))
    ticked = {
        "needs_run": "comparison" in spec or "evidence" in spec,
        "replay": "replay" in spec,
        "experts": spec.get("onlyRestrictedClasses"),
        "own_approval": _at(spec, "approvals/separateApprover") is False,
    }
    return QueryParams(fields + [(name, "on") for name, on in ticked.items() if on])


def metric_rows(fields: QueryParams) -> list[dict[str, str]]:
    columns = (fields.getlist(f"metrics/{key}") for key in METRIC_LABELS)
    rows = [
        dict(zip(METRIC_LABELS, map(str.strip, row), strict=True))
        for row in zip_longest(*columns, fillvalue="")
    ]
    return [row for row in rows if any(row.values())]


def spec_of(fields: QueryParams) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    if "needs_run" in fields:
        spec["comparison"] = {}
    if "replay" in fields:
        spec["replay"] = {}
    if role := fields.get("approvals/role"):
        spec["approvals"] = {"role": role} | ({"separateApprover": False} if "own_approval" in fields else {})
    for path in LABELS:
        # A count or a deadline with no role still asks for approval: dropping it would loosen the gate.
        if text := fields.get(path, "").strip():
            *blocks, key = path.split("/")
            block = spec
            for name in blocks:
                block = block.setdefault(name, {})
            block[key] = _value(path, text)
    if rows := metric_rows(fields):
        spec["metrics"] = [{key: _value(key, text) for key, text in row.items() if text} for row in rows]
    if "experts" in fields:
        spec["onlyRestrictedClasses"] = True
    return spec


def problems(error: LivegateError) -> list[str]:
    """Each issue under the label of its field."""
    issues = error.details.get("issues", ())
    return [f"{_label(issue['path'])}: {_in_labels(issue['message'])}." for issue in issues] or [
        error.message
    ]


def _in_labels(message: str) -> str:
    return re.sub(
        r"\b(minCandidate|maxCandidate|maxDrop|maxRise)\b", lambda key: f"“{METRIC_LABELS[key[0]]}”", message
    )


def _label(pointer: str) -> str:
    path = pointer.removeprefix("/")
    if metric := re.fullmatch(r"metrics/(\d+)/?(.*)", path):
        return ", ".join(
            filter(None, [f"Metric {int(metric[1]) + 1}", METRIC_LABELS.get(metric[2], "").lower()])
        )
    return LABELS.get(path) or {"id": "Name"}.get(path) or path.capitalize()


def _value(field: str, text: str) -> Any:
    """Takes 0.8, 0,8 and 80%. Anything else stays text, for the policy's parser to refuse by name."""
    if field in _TEXT:
        return text
    if field == "comparison/sources":
        return [name for name in re.split(r"[,;\s]+", text) if name]
    found = _NUMBER.fullmatch(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    if found is None:
        return text
    number = float(Decimal(found[1]) / (100 if found[2] else 1))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _at(spec: Any, path: str) -> Any:
    for key in path.split("/"):
        spec = (spec or {}).get(key)
    return spec


def _shown(value: Any) -> str:
    return "" if value is None else ", ".join(value) if isinstance(value, list) else str(value)
