"""The drain benchmark's decisions as a DBOS queue workflow. It runs in the peers' environment.

    dbos_queue.py enqueue DATABASE_URL REQUESTS AGENTS [SOURCE_URL]
    dbos_queue.py work DATABASE_URL

Each workflow is one transaction that locks the agent, reads its policy, live version and evidence, judges
three metrics, and writes the outcome, the live version and an event. That is less than Livegate does.
"""

import json
import os
import sys
from functools import cache
from typing import Any

import httpx
from dbos import DBOS, SQLAlchemyDatasource
from sqlalchemy import create_engine, text

QUEUE = "promotions"
METRICS = ("weightedYesShare", "judgedCoverage", "weightedPrecisionAtK")
SCHEMA = """
CREATE TABLE agents (id int PRIMARY KEY, policy jsonb);
CREATE TABLE live (agent int, scope text, version text, PRIMARY KEY (agent, scope));
CREATE TABLE evidence (id int PRIMARY KEY, metrics jsonb);
CREATE TABLE requests (id int PRIMARY KEY, agent int, scope text, status text, checks jsonb, evidence jsonb);
CREATE INDEX ON requests (id) WHERE status = 'queued';
CREATE TABLE events (id bigserial PRIMARY KEY, type text, data jsonb);
INSERT INTO agents SELECT n, :policy FROM generate_series(0, :agents - 1) n;
INSERT INTO live SELECT id, '', '1.0.0' FROM agents;
INSERT INTO evidence SELECT n, :metrics FROM generate_series(0, :requests - 1) n;
INSERT INTO requests SELECT id, id % :agents, 'company:' || id, 'queued' FROM evidence
"""

mode, url, *sizes = sys.argv[1:]
url = url.replace("postgresql:", "postgresql+psycopg:")
DBOS(
    config={
        "name": "gate",
        "system_database_url": url,
        "application_version": "1",
        "executor_id": str(os.getpid()),  # Or a worker that starts would take over the other's workflows.
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)
store = SQLAlchemyDatasource.create(url)


@cache
def client() -> httpx.Client:
    return httpx.Client(trust_env=False)


@DBOS.step()
def fetch(run_url: str) -> Any:
    return client().get(run_url).raise_for_status().json()["result"]["summary"]["metrics"]


@store.transaction(isolation_level="READ COMMITTED")
def decide(request: int, metrics: Any) -> None:
    def run(statement: str, **params: Any) -> Any:
        return store.sql_session().execute(text(statement), {"id": request, **params})

    agent, scope, policy = run(
        "SELECT agent, scope, policy FROM requests r JOIN agents a ON a.id = agent "
        "WHERE r.id = :id FOR UPDATE OF a"
    ).one()
    here = {"agent": agent, "scope": scope}
    serving = run(
        "SELECT version FROM live WHERE agent = :agent AND scope IN ('', :scope) ORDER BY scope DESC", **here
    ).scalar()
    metrics = metrics or run("SELECT metrics FROM evidence WHERE id = :id").scalar()
    checks = {"baselineIsLive": serving == "1.0.0"}
    for name, rule in policy.items():
        checks[f"{name}.minCandidate"] = metrics[name]["candidate"] >= rule["minCandidate"]
        checks[f"{name}.maxDrop"] = metrics[name]["baseline"] - metrics[name]["candidate"] <= rule["maxDrop"]
    status = "promoted" if all(checks.values()) else "refused"
    judged = {"status": status, "checks": json.dumps(checks), "evidence": json.dumps(metrics)}
    run(
        "UPDATE requests SET status = :status, checks = :checks, evidence = :evidence WHERE id = :id",
        **judged,
    )
    if status == "promoted":
        run("INSERT INTO live VALUES (:agent, :scope, '1.1.0')", **here)
    run("INSERT INTO events (type, data) VALUES (:status, :data)", status=status, data=json.dumps(here))


@DBOS.workflow()
def promote(request: int, source: str | None) -> None:
    decide(request, fetch(f"{source}/v1/eval-runs/run-{request}") if source else None)


def enqueue(requests: int, agents: int, source: str | None = None) -> None:
    policy = {name: {"minCandidate": 0.6, "maxDrop": 0.05} for name in METRICS}
    metrics = {name: {"baseline": 0.8, "candidate": 0.83} for name in METRICS}
    given = {
        "requests": requests,
        "agents": agents,
        "policy": json.dumps(policy),
        "metrics": json.dumps(metrics),
    }
    with create_engine(url).begin() as connection:
        for statement in SCHEMA.split(";"):
            connection.execute(text(statement), given)
    DBOS.listen_queues([])
    DBOS.launch()
    DBOS.register_queue(QUEUE, worker_concurrency=32, polling_interval_sec=0.02)
    for request in range(requests):
        DBOS.enqueue_workflow(QUEUE, promote, request, source)


if mode == "enqueue":
    enqueue(int(sizes[0]), int(sizes[1]), *sizes[2:])
else:
    DBOS.launch()
    sys.stdin.read()  # Until the benchmark closes it.
DBOS.destroy(workflow_completion_timeout_sec=10)
