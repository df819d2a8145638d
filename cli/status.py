"""`livegate status`: what is live where, what waits, and what is stuck."""

from collections import defaultdict
from itertools import takewhile
from typing import Any

from livegate.cli import options
from livegate.cli.command import command
from livegate.cli.names import Row
from livegate.cli.output import Styled
from livegate.cli.session import Session

OPEN = "queued,awaiting-eval,pending-approval"
REQUEST_COLUMNS = (
    "id agentId version=toVersion scope status by=requestedBy asked=createdAt approval=approvalId"
)
_FOLDED_FROM = 4


@command
def status(cli: Session, agent: options.AnyAgent = None, limit: options.Limit = 50) -> None:
    """Show what is live where and under which policy, the open requests, and anything that is stuck."""
    if agent is None:
        agents = cli.rows("agents", most=limit)
        live, latest = _of_first(cli, agents)
        asked = [each["id"] for each in agents] if len(agents) == limit else [None]
    else:
        (live, latest), asked = _of_one(cli, agent), [agent]
    policies = [policy for each in asked for policy in cli.rows("gate-policies", agent_id=each)]
    waiting = cli.rows(*(() if agent is None else ("agents", agent)), "promotions", most=limit, status=OPEN)
    service = cli.call("GET", "status")
    cli.give({"live": live, "latest": latest, "policies": policies, "open": waiting, "service": service})
    if cli.quiet:
        return
    for problem in service["problems"]:
        cli.say(Styled("Stuck: ", "red"), problem["message"])
    if service["problems"]:
        cli.say()
    gates = {
        (each["agentId"], cli.names.placed(each["scope"])): f"{each['id']} {each['version']}"
        for each in policies
    }
    rows = []
    for each in live + latest:
        chain = cli.names.placed(each["scope"]).chain()
        policy = next((gates[key] for above in chain if (key := (each["agentId"], above)) in gates), "none")
        rows.append(each | {"policy": policy, "via": "live" if "promotionId" in each else "latest"})
    rows.sort(key=lambda row: (row["agentId"], cli.names.placed(row["scope"]).sort_key()))
    cli.table(rows if agent else _folded(cli, rows), "agentId scope version via policy since=setAt")
    if not rows:
        cli.say("Nothing runs yet.")
        cli.hint("To start", "init")
    cli.say()
    cli.say(Styled("Open requests", "bold") if waiting else "No request is open.")
    cli.table(waiting, REQUEST_COLUMNS)


def _of_one(cli: Session, agent: str) -> tuple[list[Row], list[Row]]:
    latest = [
        _latest(agent, each["projectId"], each["runs"]["version"]) | {"setAt": each["runs"]["since"]}
        for each in cli.rows("agents", agent, "projects")
        if each.get("follows") == "latest"
    ]
    return cli.rows("agents", agent, "live-versions"), latest


def _of_first(cli: Session, agents: list[Row]) -> tuple[list[Row], list[Row]]:
    """Asks by project, since a tenant has fewer of those than it has agents. Both lists are in id order."""
    live, covered, last = {}, set(), agents[-1]["id"] if agents else ""
    for project in cli.rows("projects"):
        pinned = cli.client.pages(f"/v1/projects/{project['id']}/pinned-versions")
        for each in takewhile(lambda row: row["agentId"] <= last, pinned):
            live[each["promotionId"]] = each
            if each["scope"]["kind"] != "segment":
                covered.add((each["agentId"], project["id"]))
    unpinned = [each["id"] for each in agents if (each["id"], each["projectId"]) not in covered]
    return list(live.values()), [row for agent in unpinned for row in _of_one(cli, agent)[1]]


def _latest(agent: str, project_id: str, version: str) -> Row:
    return {"agentId": agent, "scope": {"kind": "project", "projectId": project_id}, "version": version}


def _folded(cli: Session, rows: list[Row]) -> list[Row]:
    """Many segments of a project that have the same version become one row."""
    groups: dict[Any, list[Row]] = defaultdict(list)
    for n, row in enumerate(rows):
        alike = row["agentId"], row["scope"].get("projectId"), row["version"], row["policy"]
        groups[alike if row["scope"]["kind"] == "segment" else n].append(row)
    folded = []
    for group in groups.values():
        if len(group) < _FOLDED_FROM:
            folded += group
        else:
            scope = f"{cli.names.project(group[0]['scope']['projectId'])}, {len(group):,} segments"
            folded.append(max(group, key=lambda row: row["setAt"]) | {"scope": scope})
    return folded
