import re
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest
from pydantic import AnyHttpUrl

from livegate.services import delivering, tenants
from livegate.services.slack.api import is_slacks
from tests.console import story
from tests.events.peers import Receiver, buttons, texts, words
from tests.support.api import AGENT, APPROVAL, floor, in_org, in_project
from tests.support.docs import blocks, run_examples
from tests.support.marks import only_on
from tests.support.servers import wait_until

LOUD = "<!channel> <@U0BOSS> <https://example.com|look> *now* & then"


class Team:
    """A tenant with Slack connected, and a senior reviewer who is U0SENIOR there."""

    def __init__(self, api, slack, deliver):
        self.api, self.slack, self.deliver = api, slack, deliver
        self.url = "/hooks/" + slack.connect(api)["requestUrl"].partition("/hooks/")[2]
        self.senior = self.reviewer("U0SENIOR", "senior", name="Senior reviewer")

    def reviewer(self, slack_id, role, **more):
        person = self.api.person(reviewer=role, **more)
        self.api.call("PUT", f"/v1/slack/users/{slack_id}", {"reviewer": person.email.upper()})
        return person

    def ask(self, spec=APPROVAL, **body):
        self.api.gated(spec, "1.1.0")
        request = self.api.promote("1.1.0", **body)
        self.deliver()
        return request

    def send(self, payload, **options):
        response = self.slack.send(self.api.http, self.url, payload, **options)
        assert response.status_code == 200, response.text
        return response.json() if response.content else None

    def click(self, user, action="approve", message=None, **more):
        return self.send(self.slack.click(user, action, message, **more))

    def decisions(self, request):
        return self.api.get(f"/v1/approvals/{request['approvalId']}")["decisions"]


@pytest.fixture
def team(api, slack, deliver):
    return Team(api, slack, deliver)


def test_the_message_shows_what_changed_the_evidence_and_the_buttons(team, api, slack):
    for tool, version, model in [("1.0.0", "1.0.0", "small"), ("1.2.0", "1.1.0", "large")]:
        api.post("/v1/tools", {"id": "shop.search", "version": tool})
        api.publish(version, model=model, tools=[{"id": "shop.search", "version": "^1"}])
    api.promote("1.0.0")
    api.policy(floor(0.8, **APPROVAL))
    request = api.promote("1.1.0", evalRunId=api.eval_run("1.1.0", 0.9), reason="Better refunds")
    team.deliver()
    (message,) = slack.messages.values()
    assert message["channel"] == "C0RELEASES"
    for fact in (
        f"Approve {AGENT} 1.1.0?",
        "in place of 1.0.0",
        "Better refunds",
        "Fields: model",
        "tool shop.search 1.0.0 → 1.2.0",
        "0.8 → 0.9",
        "10 rose and 0 fell",
        "1 approval from senior",
    ):
        assert fact in words(message)
    assert list(buttons(message)) == ["approve", "reject", "open"]
    assert (
        buttons(message)["open"]["url"] == f"https://gate.example/console/approvals/{request['approvalId']}"
    )


def test_a_click_is_committed_before_it_is_answered_and_needs_nothing_from_slack(team, api, slack):
    request = team.ask()
    calls = len(slack.posts)
    team.click("U0SENIOR")
    assert (api.live(), len(slack.posts)) == ("1.1.0", calls)
    assert [(each["via"], each["decidedBy"]) for each in team.decisions(request)] == [
        ("slack", f"user:{team.senior.id}")
    ]
    team.deliver()
    (message,) = slack.messages.values()
    assert "Approved by Senior reviewer" in words(message)
    assert list(buttons(message)) == ["open"]


@pytest.mark.parametrize(("count", "status"), [(1, "promoted"), (2, "pending-approval")])
def test_a_double_click_acts_once(team, api, slack, count, status):
    request = team.ask({"approvals": {"role": "senior", "count": count}})
    clicks = [slack.click("U0SENIOR", "approve") for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(team.send, clicks * 2))
    assert (len(team.decisions(request)), api.status(request)) == (1, status)
    team.deliver()
    assert "Approved by Senior reviewer" in words(slack.last)
    assert ("approve" in buttons(slack.last)) == (count == 2)


def test_a_click_that_may_not_count_changes_nothing_and_says_why(team, api, slack):
    asker = team.reviewer("U0ASKER", "senior", roles={api.default_project: "admin"})
    team.reviewer("U0JUNIOR", "standard")
    team.reviewer("U0UNLINKED", "senior")
    api.call("DELETE", "/v1/slack/users/u0unlinked", status=204)
    gone = team.reviewer("U0GONE", "senior")
    (reviewer,) = [each for each in api.every("/v1/approvals/reviewers") if each["userId"] == gone.id]
    api.post(f"/v1/approvals/reviewers/{reviewer['id']}/unregister")
    api.gated(APPROVAL, "1.1.0")
    request = asker.promote("1.1.0")
    team.deliver()
    last = api.get("/v1/events", after="latest")["nextAfter"]

    team.click("U0ASKER")
    assert "someone else must approve" in slack.told.pop()
    for action in ("approve", "reject"):
        for clicker, more, why in [
            ("U0STRANGER", {}, "not linked to a reviewer. Ask a Livegate admin to link U0STRANGER"),
            ("U0UNLINKED", {}, "not linked"),
            ("U0JUNIOR", {}, "higher reviewer role"),
            ("U0GONE", {}, "no longer a reviewer"),
            ("U0SENIOR", {"team": {"id": "T0OTHER"}}, "Only members of the workspace"),
            ("U0SENIOR", {"team": None}, "Only members of the workspace"),
            ("U0SENIOR", {"user": {"id": "U0SENIOR", "team_id": "T0OTHER"}}, "Only members of the workspace"),
        ]:
            team.send(slack.click(clicker, action) | more)
            assert why in slack.told.pop()
    assert (api.status(request), slack.views) == ("pending-approval", [])
    assert api.get("/v1/events", after=last)["data"] == []


@only_on("sqlite")
def test_only_what_slack_signed_lately_is_read(team, api, slack):
    request = team.ask()
    click = slack.click("U0SENIOR", "approve")
    for url, how in [
        (team.url, {"secret": "another"}),
        (team.url, {"age": 301}),
        (team.url, {"age": 10**400}),
        ("/hooks/slack/nobody", {}),
    ]:
        assert slack.send(api.http, url, click, **how).json()["error"]["code"] == "signature-invalid"
    assert api.http.post(team.url, content=b"\xff").status_code == 401
    assert slack.send(api.http, team.url, ["not", "a", "click"]).status_code == 400
    team.click("U0SENIOR", "open")
    assert api.status(request) == "pending-approval"


def test_a_rejection_asks_for_a_reason_and_the_reason_stays_text(team, api, slack):
    loud = team.reviewer("U0LOUD", "senior", name=LOUD)
    request = team.ask(reason=LOUD, onBehalfOf="<!here>")
    team.click("U0LOUD", "reject")
    assert team.send(slack.submission("U0LOUD", "  "))["response_action"] == "errors"
    assert "not linked" in team.send(slack.submission("U0STRANGER", "no"))["errors"]["reason"]
    assert api.status(request) == "pending-approval"

    submission = slack.submission("U0LOUD", f"No: {LOUD}")
    assert team.send(submission) is team.send(submission) is None
    team.deliver()
    (decision,) = team.decisions(request)
    assert (decision["rationale"], decision["decidedBy"]) == (f"No: {LOUD}", f"user:{loud.id}")
    assert (api.status(request), f"No: {LOUD}" in words(slack.last)) == ("rejected", True)
    for post in slack.posts:
        marked_up = [text["text"] for text in texts(post.json) if text["type"] == "mrkdwn"]
        assert "<" not in post.json.get("text", "")
        assert not any(mark in text for text in marked_up for mark in ("<!channel", "<!here", "<@", "<http"))


@only_on("sqlite")
def test_the_longest_and_loudest_input_still_fits_a_message(team, api, slack):
    agent = "<!channel>" + "😀" * 246
    api.publish("1.0.0", agent=agent)
    api.promote("1.0.0", agent=agent)
    api.publish("1.1.0", agent=agent, **{f"field{number}": number for number in range(2_000)})
    api.policy(APPROVAL, agent=agent)
    api.promote("1.1.0", agent=agent, reason="😀" * 2_000)
    team.deliver()
    assert slack.last["text"].startswith("Approve &lt;!channel&gt;")


@only_on("sqlite")
@pytest.mark.parametrize(
    ("cause", "shown"),
    [
        ("expiry", "Nobody approved it in time"),
        ("withdraw", "Withdrawn:"),
        ("policy", "was superseded"),
        ("api", "went live"),
        ("escalate", "a role higher"),
    ],
)
def test_the_message_is_updated_however_the_approval_closes(team, world, api, slack, cause, shown):
    request = team.ask()
    before = slack.last
    {
        "expiry": lambda: world.advance(hours=72),
        "withdraw": lambda: api.post(f"/v1/agents/{AGENT}/promotions/{request['id']}/withdraw"),
        "policy": lambda: api.policy(floor(0.9), version="2.0.0"),
        "api": lambda: team.senior.decide(request),
        "escalate": lambda: team.senior.decide(request, "escalate"),
    }[cause]()
    team.deliver()
    closed, *raised = slack.messages.values()
    assert (shown in words(closed), list(buttons(closed))) == (True, ["open"])
    assert ["from admin reviewers" in words(message) for message in raised] == [True] * (cause == "escalate")
    team.click("U0SENIOR", message=before)
    assert "is closed" in slack.told.pop()


@only_on("sqlite")
def test_a_message_names_its_own_project_and_no_other(team, api, slack):
    org = api.org("retail")
    shop, hidden = api.project("shop", org), api.project("hidden", org)
    api.gated(floor(0.5, **APPROVAL), "1.1.0")
    api.promote("1.0.0", in_project(shop))
    api.promote(
        "1.1.0", in_project(shop), evalRunId=story.upload(api, "1.1.0", project=shop, against="1.0.0")
    )
    api.promote("1.1.0", in_org(org), evalRunId=story.upload(api, "1.1.0", project=hidden, against="1.0.0"))
    team.deliver()
    api.change("unpin", in_project(shop))
    team.deliver()
    text = "\n".join(map(words, slack.messages.values()))
    assert "Since it was asked, project shop was rolled back or unpinned" in text
    assert not re.search("hidden|[0-9a-f]{8}-[0-9a-f]{4}-", text)


@only_on("sqlite")
def test_the_figures_that_the_gate_judged_are_not_crowded_out(team, api, slack):
    limits = [{"name": f"score{n}", "minCandidate": 0.5} for n in range(5, 12)]
    api.gated(APPROVAL | {"metrics": limits}, "1.1.0")
    cases = [{"id": "a", "scores": {f"{kind}{n}": 0.75 for kind in ("other", "score") for n in range(12)}}]
    run = api.post("/v1/eval-runs", {"agentId": AGENT, "candidate": {"version": "1.1.0", "cases": cases}})
    api.promote("1.1.0", evalRunId=run["runId"])
    team.deliver()
    assert [each["name"] for each in limits if f"{each['name']} is 0.75" not in words(slack.last)] == []


def test_the_reminder_goes_in_the_thread_once(team, world, slack):
    team.ask()
    for hours in (60, 1):
        world.advance(hours=hours)
        team.deliver()
    message, reminder = slack.messages.values()
    assert (reminder["thread_ts"], reminder["reply_broadcast"]) == (message["ts"], True)


def test_a_project_has_its_own_channel_and_rollbacks_are_posted(team, api, slack):
    shop = api.project("shop")
    api.call("PUT", f"/v1/slack/channels/{shop}", {"channel": "#shop"})
    api.publish("1.0.0", "1.1.0")
    for channel in ("C0SHOP", "C0RELEASES"):
        for version in ("1.0.0", "1.1.0"):
            api.promote(version, in_project(shop))
        api.change("rollback", in_project(shop), reason="It loops")
        team.deliver()
        assert slack.last["channel"] == channel
        assert all(fact in words(slack.last) for fact in ("from 1.1.0 to 1.0.0", "project shop", "It loops"))
        assert api.call("DELETE", f"/v1/slack/channels/{shop}")["channels"] == []


def test_slacks_rate_limit_is_waited_out(team, world, slack):
    slack.limited = 30
    team.ask()
    slack.limited = None
    world.advance(seconds=29)
    team.deliver()
    assert not slack.messages
    world.advance(seconds=1)
    team.deliver()
    assert len(slack.messages) == 1


@only_on("sqlite")
@pytest.mark.parametrize("fault", [(502, {}, b"<h1>Bad gateway</h1>"), (503, {}, b""), (200, {}, b"\xff")])
def test_an_answer_that_is_not_slacks_is_reported_and_loses_nothing(team, world, api, slack, fault):
    answer, slack.answer = slack.answer, lambda _: fault
    slack.connect(api, error="slack-unreachable")
    team.ask()
    assert "Slack" in api.get("/v1/slack")["deliveries"]["lastError"]
    slack.answer = answer
    world.advance(seconds=1)
    team.deliver()
    assert len(slack.messages) == 1


@only_on("sqlite")
def test_a_wrong_channel_is_reported_and_the_message_goes_once_it_is_put_right(team, api, slack):
    slack.connect(api, "#nowhere")
    team.ask()
    assert "channel_not_found" in api.get("/v1/slack")["deliveries"]["lastError"]
    slack.connect(api)
    team.deliver()
    assert (len(slack.messages), api.get("/v1/slack")["deliveries"]) == (1, {"pending": 0, "failed": 0})


@only_on("sqlite")
def test_a_message_that_was_deleted_in_slack_is_not_retried(team, api, slack):
    request = team.ask()
    slack.messages.clear()
    team.senior.decide(request)
    team.deliver()
    assert api.get("/v1/slack")["deliveries"] == {"pending": 0, "failed": 0}


def test_two_workers_never_talk_to_one_workspace_at_once(team, world, api):
    api.gated(APPROVAL, "1.1.0", "1.2.0")
    api.promote("1.1.0")
    api.promote("1.2.0")
    delivering.fan_out(world.system)
    ((key, _),) = delivering.due_listeners(world.system)
    assert [len(delivering.lease(world.system, key, 1)) for _ in range(2)] == [1, 0]


@only_on("sqlite")
def test_only_slacks_own_response_urls_are_called(team, slack):
    team.ask()
    with Receiver() as elsewhere:
        team.click("U0STRANGER", response_url=elsewhere.url)
    assert elsewhere.posts == []
    api = AnyHttpUrl("https://chat.test/api/")
    urls = [
        "https://hooks.chat.test/a",
        "http://hooks.chat.test/a",
        "https://hooks.chat.test.other.test/",
        "https://hooks.chat.test@other.test/",
        "",
    ]
    assert [is_slacks(url, api) for url in urls] == [True, False, False, False, False]


def test_connecting_checks_the_token_and_stores_no_usable_secret(api, slack, dump):
    api.get("/v1/slack", error="slack-not-found")
    slack.connect(api.service_account({api.default_project: "admin"}), error="permission-denied")
    assert slack.posts == []
    assert (
        "invalid_auth" in slack.connect(api, token="xoxb-a-wrong-one", error="validation-failed")["message"]
    )
    slack.limited = 1
    slack.connect(api, error="slack-unreachable", status=502)
    slack.limited = None
    assert slack.connect(api, headers={"Idempotency-Key": "k"})["teamId"] == slack.TEAM
    kept = dump()
    assert (slack.TEAM in kept, slack.TOKEN in kept, slack.SECRET in kept) == (True, False, False)


def test_links_do_not_outlive_their_workspace(team, api, slack):
    api.call("PUT", "/v1/slack/users/U0X", {"reviewer": api.person().id}, error="reviewer-not-found")
    assert [link["userId"] for link in api.every("/v1/slack/users")] == [team.senior.id]
    slack.teams["xoxb-another-token"] = "T0OTHER"
    slack.connect(api, token="xoxb-another-token", error="invalid-transition")
    api.call("DELETE", "/v1/slack", status=204)
    slack.connect(api, token="xoxb-another-token")
    assert api.every("/v1/slack/users") == []


@only_on("sqlite")
def test_another_tenant_in_the_same_workspace_sees_and_decides_nothing(team, world, api, slack, receiver):
    other = Team(api.using(tenants.found(world.system, "other").token), slack, team.deliver)
    endpoint = other.api.post("/v1/webhook-endpoints", {"url": receiver.url, "events": ["approval.*"]})
    request = team.ask()
    other.click("U0SENIOR")
    assert (api.status(request), len(slack.told), len(slack.messages)) == ("pending-approval", 1, 1)
    assert receiver.posts == other.api.get("/v1/events", type="approval.*")["data"] == []
    api.get(f"/v1/webhook-endpoints/{endpoint['endpointId']}", error="webhook-endpoint-not-found")


def test_a_real_server_answers_clicks_while_slack_hangs(served, slack):
    team = Team(served, slack, lambda: wait_until(lambda: slack.messages))
    team.ask()
    answer, held = slack.answer, []
    slack.answer = lambda post: (held.append(post), slack.released.wait(60), answer(post))[-1]
    team.click("U0STRANGER")
    team.click("U0SENIOR", "reject")
    team.click("U0SENIOR")
    assert served.live() == "1.1.0"
    wait_until(lambda: len(held) == 3)
    slack.released.set()
    wait_until(lambda: "went live" in words(slack.last) and slack.told and slack.views)


def test_the_docs_show_the_shipped_manifest_and_their_example_runs(served, slack):
    (shown,) = [block.text for block in blocks("docs/slack.md") if block.language == "yaml"]
    assert shown == files("livegate.services.slack").joinpath("manifest.yaml").read_text()
    names = {
        "url": served.server.url,
        "token": served.token,
        "bot_token": slack.TOKEN,
        "signing_secret": slack.SECRET,
    }
    run_examples(
        "docs/slack.md",
        **names,
        project_id=served.default_project,
        email=served.person(reviewer="senior").email,
    )
    manifest = served.get("/v1/slack/manifest")["manifest"]
    assert manifest["settings"]["interactivity"]["request_url"] == served.get("/v1/slack")["requestUrl"]
