"""The event log: each tenant's events are numbered 1, 2, 3 in commit order."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, select

from livegate.store.tables.journal import event_counters, events
from livegate.store.tx import Row, Tx

_c = events.c
_ADVANCE = (
    event_counters.update()
    .where(event_counters.c.tenant_id == bindparam("tenant"))
    .values(last=event_counters.c.last + bindparam("count"))
    .returning(event_counters.c.last, event_counters.c.listeners)
)
_HEADERS = (
    select(_c.number, _c.type, _c.item_kind, _c.item_id, _c.subject_id)
    .where(_c.tenant_id == bindparam("tenant"), _c.number >= bindparam("start"))
    .order_by(_c.number)
    .limit(bindparam("limit"))
)


def append(tx: Tx, tenant_id: str, rows: Sequence[dict[str, Any]]) -> bool:
    """Takes the tenant's event lock, so it comes last in a transaction. True if anything listens."""
    last, listeners = tx.run(_ADVANCE, tenant=tenant_id, count=len(rows)).one()
    tx.insert(events, [row | {"number": number} for number, row in enumerate(rows, last - len(rows) + 1)])
    return bool(listeners)


def last_number(tx: Tx, tenant_id: str) -> int:
    return int(tx.one(event_counters, tenant_id=tenant_id).last)


def headers(tx: Tx, tenant_id: str, *, start: int, limit: int) -> list[Row]:
    """What each event from `start` on is about, without its data."""
    return tx.rows(_HEADERS, tenant=tenant_id, start=start, limit=limit)
