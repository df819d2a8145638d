"""What a resolver loads. Reading is apart from rights, so that one read serves every token that waits."""

from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple, Self

from livegate.core.access import Principal
from livegate.core.scopes import Scope
from livegate.core.state import ItemState, Shipment
from livegate.services.work import Work
from livegate.store import events, state
from livegate.store import snapshots as store
from livegate.store.columns import encode
from livegate.store.tables import journal
from livegate.store.tables.directory import projects
from livegate.store.tables.registry import items
from livegate.store.tx import Row
from livegate.wire.events import CATALOGUE
from livegate.wire.scopes import WireScope
from livegate.wire.snapshots import Snapshot, SnapshotAgent, SnapshotProject, SnapshotVersion

CURSOR = r"^[0-9]{1,18}\.[0-9a-f]{16}\.[0-9a-f]{16}$"

_MOST_EVENTS = 20_000
_NO_NEWS = [
    name
    for name, kind in CATALOGUE.items()
    if (kind.reloads in ("nothing", "rights") or name.startswith("policy.")) and name != "project.created"
]
_HOME, _ELSEWHERE = "home", "elsewhere"


class Position(NamedTuple):
    """An event. A database restored from a backup reuses its number, but not its digest."""

    number: int
    digest: str


class Cursor(NamedTuple):
    position: Position
    view: str

    @classmethod
    def parse(cls, text: str) -> Self:
        number, digest, view = text.split(".")
        return cls(Position(int(number), digest), view)

    def __str__(self) -> str:
        return f"{self.position.number}.{self.position.digest}.{self.view}"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Agents as they stood at one event. Says nothing of rights."""

    position: Position
    whole: bool = False
    projects: list[Row] | None = None
    agents: list[ItemState] = field(default_factory=list)
    definitions: dict[int, dict[str, Any]] = field(default_factory=dict)
    left: dict[str, set[Scope]] = field(default_factory=dict)
    """The scopes that each agent may have left. Only those who can read there may hear that it is gone."""


def view_of(who: Principal) -> str:
    """The same for all who see the same."""
    readable = who.readable_projects
    return _digest(who.tenant_id, None if readable is None else sorted(readable))


def read_whole(work: Work, who: Principal) -> Reading:
    agents = list(state.load(work.tx, store.agents_near(work.tx, who)).values())
    return Reading(
        position=_position(work, who.tenant_id, events.last_number(work.tx, who.tenant_id)),
        whole=True,
        projects=work.tx.all(projects, tenant_id=who.tenant_id),
        agents=agents,
        definitions=store.definitions(work.tx, [agent.key for agent in agents if who.reads(agent)]),
    )


def read_changes(work: Work, tenant_id: str, after: Position) -> Reading | None:
    """What changed after an event, or None if everything must be read again."""
    tx, last = work.tx, events.last_number(work.tx, tenant_id)
    if not 0 <= last - after.number <= _MOST_EVENTS or _position(work, tenant_id, after.number) != after:
        return None
    if last == after.number:
        return Reading(position=after)
    arrived: dict[str, set[str]] = defaultdict(set)
    left: dict[str, set[Scope]] = defaultdict(set)
    changed, deployment_ids, new_project = set(), set(), False
    for type, kind, item_id, subject_id, data in store.events_after(
        tx, tenant_id, after.number, but=_NO_NEWS
    ):
        if type in ("deployment.created", "deployment.retired"):
            deployment_ids.add(subject_id)
        elif type == "project.created":
            new_project = True
        elif type not in CATALOGUE or CATALOGUE[type].reloads != "item":
            return None
        elif kind == "agent":
            changed.add(item_id)
            if type in ("version.published", "version.reinstated"):
                arrived[item_id].add(data["version"])
            elif type == "live.unpinned":
                scope = WireScope.model_validate(data["scope"])
                left[item_id].add(Scope(scope.org_id, scope.project_id))
    shipped = set()
    for agent_id, project_id in store.shipped_agents(tx, deployment_ids):
        shipped.add(agent_id)
        left[agent_id].add(Scope(project_id=project_id))
    rows = tx.all(items, tenant_id=tenant_id, kind="agent", id=changed | shipped)
    numbers = {number for each in arrived.values() for number in each}
    return Reading(
        position=_position(work, tenant_id, last),
        projects=tx.all(projects, tenant_id=tenant_id) if new_project else None,
        agents=list(state.load(tx, rows).values()),
        # A definition never changes, so it is sent once. But a deploy can open all of them to a new project.
        definitions=store.definitions(tx, [row.key for row in rows if row.id in arrived], numbers)
        | store.definitions(tx, [row.key for row in rows if row.id in shipped]),
        left=dict(left),
    )


def shown_to(who: Principal, reading: Reading) -> Snapshot:
    """Touches no database. It depends on nothing about `who` but `view_of`."""
    agents, gone = [], []
    for agent in reading.agents:
        live = [(scope, version) for scope, version in agent.live.items() if who.reads_within(scope)]
        if live or who.reads(agent):
            agents.append(_agent(who, agent, live, reading.definitions.get(agent.key, {})))
        elif any(map(who.reads_within, reading.left.get(agent.id, ()))):
            gone.append(agent.id)
    return Snapshot(
        cursor=str(Cursor(reading.position, view_of(who))),
        whole=reading.whole,
        projects=reading.projects and [_project(row) for row in reading.projects if who.role_in(row.id)],
        agents=agents,
        gone=gone,
    )


def _agent(
    who: Principal, agent: ItemState, live: list[tuple[Scope, str]], definitions: dict[str, Any]
) -> SnapshotAgent:
    shipments = [each for each in agent.shipments if who.role_in(each.project_id)]
    home = agent.home
    if not who.reads_within(home):
        # Latest may follow the home project, so what was shipped there still counts.
        at_home = (each for each in agent.shipments if each.project_id == home.project_id)
        shipments += [each._replace(project_id=_HOME) for each in at_home]
        home = Scope(project_id=_HOME)
    if agent.shipments and not shipments:
        # Of other projects, all that counts is that a pack ships the agent.
        shipments = [Shipment(_ELSEWHERE, next(iter(agent.versions)), 0, 0)]
    return SnapshotAgent.model_construct(
        id=agent.id,
        home=home,
        versions=[SnapshotVersion.model_validate(version) for version in agent.versions.values()],
        live=live,
        shipments=shipments,
        definitions=definitions if who.reads(agent) else None,
    )


def _project(row: Row) -> SnapshotProject:
    return SnapshotProject(id=row.id, org_id=row.org_id, later=bool(row.order_parent and row.order_position))


def _position(work: Work, tenant_id: str, number: int) -> Position:
    event = work.tx.first(journal.events, tenant_id=tenant_id, number=number)
    return Position(number, _digest(*event or ()))


def _digest(*values: object) -> str:
    return blake2b(encode(values).encode(), digest_size=8).hexdigest()
