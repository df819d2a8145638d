"""What is live where: for one agent, in each of its projects, and for every agent in one project."""

from typing import Any

from sqlalchemy import or_, select

from livegate.core.access import Principal
from livegate.core.scopes import Scope
from livegate.core.state import ItemState
from livegate.core.versions import highest
from livegate.services import finding
from livegate.services.work import Work
from livegate.store import promotions, registry
from livegate.store.tables.registry import deployments, items, slots, versions
from livegate.store.tx import Paging
from livegate.wire.base import Listing, Page
from livegate.wire.resolution import AgentProject, AgentProjects, Highest, LiveVersion, Runs
from livegate.wire.scopes import WireScope, scope_json


def live_versions(work: Work, who: Principal, agent_id: str) -> Listing[LiveVersion]:
    agent = finding.item(work, who, "agent", agent_id, whole=True).state
    own = sorted((slot for slot in agent.slots if slot.version), key=lambda slot: slot.scope.sort_key())
    return Listing(data=[_live_version(agent_id, slot) for slot in own if who.sees(agent, slot.scope)])


def covering_project(work: Work, who: Principal, project_id: str, paging: Paging) -> Page[LiveVersion]:
    """Every agent's live versions that reach a project, by agent, then from the widest scope down."""
    project = finding.project(work, who, project_id)
    wide = slots.c.project_id.is_(None) & or_(
        slots.c.org_id.is_(None), slots.c.org_id == (project.org_id or "")
    )
    query = (
        select(items.c.id, slots)
        .join(slots)
        .where(
            items.c.tenant_id == who.tenant_id,
            items.c.kind == "agent",
            registry.in_projects(who.readable_projects),
        )
        .where(slots.c.version.is_not(None), or_(slots.c.project_id == project_id, wide))
    )
    found = work.tx.page(query, paging, items.c.id, slots.c.position)
    return finding.page(found, lambda row: _live_version(row.id, row))


def agent_projects(work: Work, who: Principal, agent_id: str) -> AgentProjects:
    agent = finding.item(work, who, "agent", agent_id, whole=True).state
    data = []
    for project_id in filter(who.role_in, agent.project_ids):
        project = finding.project(work, who, project_id)
        inside = sorted(
            (scope for scope in agent.live if scope.path and project.covers(scope)), key=Scope.sort_key
        )
        runs = _runs(work, agent, project)
        entry = {
            "project_id": project_id,
            "segments": [
                {"path": scope_json(scope)["path"], "version": agent.live[scope]} for scope in inside
            ],
            "follows": runs and ("pin" if runs.live_scope else "latest"),
            "runs": runs,
        }
        data.append(AgentProject.model_validate(entry))
    top = highest(each.version for each in agent.versions.values() if each.active)
    return AgentProjects(data=data, highest=Highest(version=top) if top else None)


def _runs(work: Work, agent: ItemState, project: Scope) -> Runs | None:
    if live := agent.live_for(project):
        slot = agent.slot(live[0])
        change = promotions.by_id(work.tx, [slot.change_id or ""])[slot.change_id or ""]
        how = {"live_scope": WireScope.of(slot.scope), "promotion_id": change.id}
        return Runs.model_validate(
            {"version": live[1], "since": slot.set_at, "by": change.requested_by, **how}
        )
    version = agent.latest(project.project_id)
    if version is None:
        return None
    for shipment in agent.shipments:
        if (shipment.project_id, shipment.version) == (project.project_id, version):
            row = work.tx.one(deployments, number=shipment.deployment)
            return Runs(version=version, since=row.created_at, by=row.created_by, deployment_id=row.id)
    row = work.tx.one(versions, item_key=agent.key, version=version)
    return Runs(version=version, since=row.published_at, by=row.published_by)


def _live_version(agent_id: str, slot: Any) -> LiveVersion:
    shown = {"agent_id": agent_id, "scope": scope_json(slot.scope), "version": slot.version}
    return LiveVersion.model_validate(shown | {"promotion_id": slot.change_id, "set_at": slot.set_at})
