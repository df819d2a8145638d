"""A request and its approval, on one page that follows it; and the list of approvals."""

import asyncio

from starlette.responses import Response

from livegate.core.promotions import Promotion
from livegate.services import approvals, dossiers, overview, promotions
from livegate.services.work import Work
from livegate.web.console.links import link
from livegate.web.console.visits import Look, Shown, Visit, page, route
from livegate.wire.approvals import Complete
from livegate.wire.checking import validate
from livegate.wire.promotions import PromotionReply

HOLD_SECONDS = 25
FIELDS_COMPARED = 30


def inbox(look: Look) -> Shown:
    visit, work, who, _ = look
    tab, paging = visit.query.get("show") or ("mine" if who.reviewer_role else "waiting"), visit.paging(25)
    if tab == "mine":
        found, cursor = overview.inbox(work, who, paging)
    else:
        only = approvals.Filter(statuses=["pending"], order="asc") if tab == "waiting" else approvals.Filter()
        listed = approvals.list_approvals(work, who, paging, only)
        found, cursor = listed.data, listed.next_cursor
    return "approvals.html", {"approvals": found, "cursor": cursor, "tab": tab}


async def show_or_follow(visit: Visit) -> Response:
    """With `seen`, holds on until the request moves past that (205) or for a while (204)."""
    if "seen" not in visit.query:
        return await visit.show(dossier)
    request = await visit.reading(lambda work: _find(visit, work))
    deadline = asyncio.get_running_loop().time() + HOLD_SECONDS
    with visit.site.changes.watch(visit.who.tenant_id, request.id) as watch:
        while (
            await visit.reading(lambda work: dossiers.progress(work, _find(visit, work)))
            == visit.query["seen"]
        ):
            if not await watch.wait(deadline):
                return Response(status_code=204)
    return Response(status_code=205)


def dossier(look: Look) -> Shown:
    visit, work, who, _ = look
    request = _find(visit, work)
    found = dossiers.gather(work, who, request, _approval_id(visit) or request.approval_id)
    return "request.html", {
        "dossier": found,
        "request": request,
        "reply": PromotionReply.of(request),
        "replaced": dossiers.replaced(found.agent, request),
        "progress": dossiers.progress(work, request),
        "most_fields": FIELDS_COMPARED,
        "most_attempts": dossiers.ATTEMPTS_LISTED,
    }


def decide(visit: Visit, work: Work) -> str:
    """The form names its approval, so a vote never lands on the round that an escalation opened meanwhile."""
    # Only a reviewer is offered a comment, and only their decision has a place for one.
    if visit.form.get("decision") == "withdraw" and not visit.typed("reason"):
        request = _find(visit, work)
        promotions.withdraw(work, visit.who, request.agent_id, request.id)
        return link("agents", request.agent_id, "requests", request.id)
    approval_id = _approval_id(visit) or visit.form.get("approval", "")
    body = validate(Complete, {"decision": visit.form.get("decision"), "rationale": visit.typed("reason")})
    approvals.complete(work, visit.who, approval_id, body, via="console")
    return link("approvals", approval_id)


def _approval_id(visit: Visit) -> str:
    return str(visit.request.path_params.get("approval", "")).lower()


def _find(visit: Visit, work: Work) -> Promotion:
    if approval_id := _approval_id(visit):
        return dossiers.by_approval(work, visit.who, approval_id)
    return dossiers.by_id(work, visit.who, visit.param("agent"), visit.param("request").lower())


ROUTES = [
    page("/approvals", inbox),
    route("/approvals/{approval}", show_or_follow, decide),
    route("/agents/{agent}/requests/{request}", show_or_follow, decide),
]
