"""A flow holds agent versions, so it must not become a way round an agent's gate."""

from collections.abc import Mapping
from dataclasses import replace

from livegate.core.errors import LivegateError
from livegate.core.scopes import TENANT, Scope, nearest
from livegate.core.state import AgentStep, ItemState, Slot, Version


def agent_ids(flow: ItemState) -> set[str]:
    return {step.agent_id for version in flow.versions.values() for step in version.steps}


def ungated_steps(version: Version, scope: Scope, agents: Mapping[str, ItemState]) -> list[AgentStep]:
    """The steps whose agent is gated at `scope`, and whose version has never served it."""
    return [
        step
        for step in version.steps
        if (agent := agents[step.agent_id]).policy_for(scope) and step.version not in agent.served(scope)
    ]


def latest(flow: ItemState, project: Scope, agents: Mapping[str, ItemState]) -> str | None:
    return flow.latest_among(project.project_id, lambda version: not ungated_steps(version, project, agents))


def require_pinnable(
    flow: ItemState, version: Version, scope: Scope, agents: Mapping[str, ItemState]
) -> None:
    """Checks the pin's scope, and every org or project inside it that would follow the pin."""
    pins = {**flow.live, scope: version.version}
    inside = {each for step in version.steps for each in agents[step.agent_id].live if not each.path}
    for place in sorted({scope} | inside, key=Scope.sort_key):
        if nearest(pins, place) == (scope, version.version) and (
            steps := ungated_steps(version, place, agents)
        ):
            held = ", ".join(f"{step.agent_id} {step.version}" for step in steps)
            raise LivegateError(
                "flow-agent-not-released",
                f"{flow.id} {version.version} holds {held}, which has not passed its gate for {place}. "
                "Promote it there first.",
            )


def note_latest_served(agent: ItemState, project: Scope, version: str) -> Slot | None:
    """Remembers that a flow took `version` while it served as Latest, so a later gate leaves the flow running."""
    if agent.live_for(project) or agent.latest(project.project_id) != version:
        return None
    slot = agent.slot(project if project.project_id in agent.orders.later else TENANT)
    return None if version in slot.served else replace(slot, served=slot.served | {version})
