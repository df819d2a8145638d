"""`livegate status`: what is live where, what waits, and what is stuck."""

from collections import defaultdict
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
def status(cli: Session, agent: options.AnyAgent = None) -> None:
    """Show what is live where and under which policy, the open requests, and anything that is stuck."""
    live, latest = _of_one(cli, agent) if agent is not None else _of_all(cli)
    policies = cli.rows("gate-policies", agent_id=agent)
    waiting = cli.rows(*(() if agent is None else ("agents", agent)), "promotions", status=OPEN)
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


def _of_all(cli: Session) -> tuple[list[Row], list[Row]]:
    """Asks by project, since a tenant has fewer of those than it has agents."""
    live, covered = {}, set()
    for project in cli.rows("projects"):
        for each in cli.rows("projects", project["id"], "pinned-versions"):
            live[each["promotionId"]] = each
            if each["scope"]["kind"] != "segment":
                covered.add((each["agentId"], project["id"]))
    unpinned = [each["id"] for each in cli.rows("agents") if (each["id"], each["projectId"]) not in covered]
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
