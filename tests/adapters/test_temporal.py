"""Against a real local Temporal server. Workers that are killed have processes of their own."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from pydantic import SecretStr
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import Worker

import projections
from ledger import ConfigurationError, Decision, Ledger, Rules, ToolError, tool
from ledger.adapters import temporal
from ledger.adapters.temporal import FINISH_RUN, activities
from tests.adapters import scenario
from tests.adapters.temporal_workflow import Steps
from tests.support import ROOT, AskAlways, eventually, missing, spawn
from tests.support.postgres import free_port

FINISH = {"name": FINISH_RUN}
WORKER = """
    import asyncio, os, sys

    from temporalio.client import Client
    from temporalio.worker import Worker

    from ledger import Grants, Ledger, tool
    from ledger.adapters.temporal import activities
    from tests.adapters.temporal_workflow import Steps

    address, queue, location, bank = sys.argv[1:]

    @tool(timeout_ms=3000)
    def refund(amount: int, crash: bool = False) -> str:
        with open(bank, "a") as file:
            print(amount, file=file)
        if crash:
            os.kill(os.getpid(), 9)
        return "refunded"

    async def main():
        with Ledger(location, tools=[refund], policy=Grants({"support": ["refund"]})) as ledger:
            options = {"activities": activities(ledger, agent="support"), "max_cached_workflows": 0}
            worker = Worker(await Client.connect(address), task_queue=queue, workflows=[Steps], **options)
            print(flush=True)
            await worker.run()

    asyncio.run(main())
"""


@pytest.fixture(scope="module")
def address():
    if not shutil.which("temporal"):
        missing("The Temporal CLI")
    port = free_port()
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]

    async def answers():
        # An open port proves nothing: the server opens and closes it once, to see that it is free.
        assert server.poll() is None, "the Temporal server did not start"
        with suppress(RuntimeError, RPCError):
            client = await Client.connect(f"127.0.0.1:{port}")
            return await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))

    quiet = {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with subprocess.Popen(command, env=quiet, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: asyncio.run(answers()))
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(params=["sqlite", "served"])
def location(sqlite_path):
    return sqlite_path


async def follow(client, queue, steps, meanwhile):
    handle = await client.start_workflow(Steps.run, steps, id=uuid.uuid4().hex, task_queue=queue)
    await asyncio.to_thread(meanwhile)
    return await handle.result()


@pytest.fixture
def play(address):
    """Runs the steps as one workflow, with a worker in this process, and gives what each returned."""

    def play(ledger, *steps, meanwhile=lambda: None):
        async def main():
            client, queue = await Client.connect(address), uuid.uuid4().hex
            governed = activities(ledger, agent=scenario.AGENT)
            async with Worker(client, task_queue=queue, workflows=[Steps], activities=governed):
                return await follow(client, queue, steps, meanwhile)

        return asyncio.run(main())

    return play


class Bank:
    """Its tool raises each of `errors` in turn, and then succeeds."""

    def __init__(self, *errors, **options):
        self.calls, pending = 0, list(errors)

        def refund() -> str:
            self.calls += 1
            if pending:
                raise pending.pop(0)
            return "refunded"

        self.tool = tool(refund, **options)


class AllowOnce:
    def __init__(self):
        self.decisions = iter([Decision.allow()])

    def decide(self, request):
        return next(self.decisions, Decision.deny())


def refund(*args, **options):
    return {"name": "refund", "args": args, **options}


def failure(answer):
    return answer["error"], answer["effect"]


def test_a_retry_on_another_worker_does_not_repeat_the_write_and_the_ledger_shows_the_doubt(
    address, postgres_url, tmp_path
):
    queue, bank = uuid.uuid4().hex, tmp_path / "bank"
    steps = [refund({"amount": 40, "crash": True}), refund({"amount": 5}), FINISH]

    def settle():
        (doubt,) = eventually(lambda: projections.doubts(ledger), seconds=120)
        ledger.resolve(doubt.action_id, effect="applied", by="reviewer")

    async def main():
        return await follow(await Client.connect(address), queue, steps, settle)

    workers = [spawn(WORKER, address, queue, postgres_url, bank) for _ in range(2)]
    with Ledger(postgres_url) as ledger:
        try:
            for worker in workers:
                worker.stdout.readline()
            *outputs, run_id = asyncio.run(main())
            assert sorted(str(worker.poll()) for worker in workers) == ["-9", "None"]
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()

        assert (outputs, bank.read_text()) == ([None, "refunded"], "40\n5\n")
        rows = projections.receipt(ledger, run_id).tools
        assert [(row.status, row.effect) for row in rows] == [("unknown", "applied"), ("succeeded", "applied")]


def test_the_scenario_gives_the_receipt_of_the_plain_api_and_verifies(play, open_ledger, tmp_path):
    ran = []
    tools = [tool(function, **scenario.DECLARED[function.__name__]) for function in scenario.functions(ran)]
    ledger = open_ledger(*tools, policy=Rules.load(scenario.policy_file(tmp_path)))
    steps = [
        {"name": name, "args": [given], "attempts": 2 * (name == "archive_note")} for name, given in scenario.CALLS
    ]

    def approve():
        ledger.approve(eventually(lambda: projections.approvals(ledger))[0].action_id, by=scenario.APPROVER)

    *_, run_id = play(ledger, *steps, FINISH, meanwhile=approve)
    ledger.seal()
    receipt = projections.receipt(ledger, run_id)
    projections.rebuild(ledger)

    assert (scenario.essence(receipt), ran) == (scenario.reference(tmp_path), scenario.RAN)
    assert projections.receipt(ledger, run_id) == receipt
    assert projections.verify(ledger).verdict == "intact"


def test_without_a_policy_nothing_runs_and_temporal_does_not_retry(play, open_ledger):
    bank = Bank()
    ledger = open_ledger(bank.tool, policy=None)

    answer, run_id = play(ledger, refund(attempts=3), FINISH)

    assert (failure(answer), bank.calls) == (("authorization_denied", "none"), 0)
    assert len(projections.receipt(ledger, run_id).tools) == 1


def test_a_rejection_reaches_the_workflow_and_nobody_is_asked_again(play, open_ledger):
    def reject(event):
        if event.type == "tool.escalated":
            ledger.reject(event.action_id, by="reviewer")

    bank = Bank()
    ledger = open_ledger(bank.tool, policy=AskAlways(), observers=[reject])

    (answer,) = play(ledger, refund(attempts=2))

    assert (failure(answer), bank.calls) == (("authorization_denied", "none"), 0)


@pytest.mark.parametrize(("topic", "calls"), [("tool.started", 0), ("tool.succeeded", 1)])
@pytest.mark.embedded("a client keeps what the server cannot take")
def test_a_store_that_fails_never_makes_a_second_effect(play, open_ledger, location, topic, calls):
    bank = Bank()
    ledger = open_ledger(bank.tool)

    with scenario.failing(location, topic):
        (answer,) = play(ledger, refund(attempts=2))

    assert (failure(answer), bank.calls) == (("in_progress", "unknown") if calls else ("StoreError", None), calls)


@pytest.mark.parametrize(
    ("error", "options", "calls", "answer"),
    [
        (ToolError("busy", "try later", effect="none"), {}, 2, "refunded"),
        (ToolError("half", "it went through", effect="applied"), {}, 1, ("half", "applied")),
        (OSError("reset"), {}, 1, ("execution_failed", "unknown")),
        (OSError("reset"), {"idempotent": True}, 2, "refunded"),
        (OSError("reset"), {"action_class": "read"}, 2, "refunded"),
        (OSError("reset"), {"reconcile": lambda doubt: "none"}, 2, "refunded"),
        (OSError("reset"), {"reconcile": lambda doubt: "applied"}, 1, None),
    ],
    ids=["none", "applied", "unknown", "idempotent", "read", "reconciled-none", "reconciled-applied"],
)
def test_a_retry_runs_the_tool_again_only_where_that_is_safe(play, open_ledger, error, options, calls, answer):
    bank = Bank(error, **options)

    (found,) = play(open_ledger(bank.tool), refund(attempts=2))

    assert (bank.calls, failure(found) if isinstance(found, dict) else found) == (calls, answer)


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_denial_on_retrying_does_not_hide_that_the_first_try_may_have_had_an_effect(play, open_ledger, idempotent):
    bank = Bank(OSError("reset"), idempotent=idempotent)

    (answer,) = play(open_ledger(bank.tool, policy=AllowOnce()), refund(attempts=2))

    assert (answer["effect"], bank.calls) == ("unknown", 1)
    assert "ledger resolve" in answer["message"]


def test_a_write_that_outlasts_its_activity_is_not_repeated_and_its_output_arrives(play, open_ledger, monkeypatch):
    release, ran, failed = threading.Event(), [], temporal._failure

    def once_a_retry_has_met_the_doubt(result, *more, **named):
        if result.status == "cancelled":
            release.set()
        return failed(result, *more, **named)

    def slow() -> str:
        ran.append("slow")
        release.wait(60)
        return "late"

    monkeypatch.setattr(temporal, "_failure", once_a_retry_has_met_the_doubt)

    assert (play(open_ledger(slow), {"name": "slow", "seconds": 3}), ran) == (["late"], ["slow"])


def test_a_write_whose_run_is_cancelled_meanwhile_is_not_retried(play, open_ledger):
    started, release = threading.Event(), threading.Event()

    def slow() -> None:
        started.set()
        release.wait(60)

    def cancel():
        started.wait(60)
        ledger.cancel(projections.runs(ledger)[0].run_id, by="reviewer")

    ledger = open_ledger(slow)

    (answer,) = play(ledger, {"name": "slow"}, meanwhile=cancel)
    release.set()

    assert failure(answer) == ("cancelled", "unknown")


def test_an_output_reaches_the_workflow_in_its_json_form(play, open_ledger):
    def quote():
        return {"amount": Decimal("1.10"), "until": date(2030, 1, 2), "pin": SecretStr("4471")}

    answers = play(open_ledger(quote), {"name": "quote", "attempts": 1})

    assert answers == [{"amount": "1.10", "until": "2030-01-02", "pin": "**********"}]


def test_an_activity_id_that_is_used_again_is_a_new_call(play, open_ledger):
    bank = Bank()

    play(open_ledger(bank.tool), refund(id="same"), refund(id="same"))

    assert bank.calls == 2


def test_a_key_of_ones_own_spans_executions(play, open_ledger):
    bank = Bank()
    ledger = open_ledger(bank.tool)

    answers = [play(ledger, refund({}, "order-7")) for _ in range(2)]

    assert (answers, bank.calls) == ([["refunded"]] * 2, 1)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (refund(local=True), "cannot be a local activity"),
        (refund({}, 7), "idempotency_key must be"),
        ({**FINISH, "args": ["done"]}, "a run ends as one of"),
    ],
    ids=["local", "key", "status"],
)
def test_misuse_fails_at_once(play, open_ledger, step, complaint):
    bank = Bank()

    (answer,) = play(open_ledger(bank.tool), {**step, "attempts": 1})

    assert bank.calls == 0
    assert (answer["error"], complaint in answer["message"]) == ("ConfigurationError", True)


def test_activities_need_a_ledger_and_an_agent(open_ledger):
    with pytest.raises(ConfigurationError, match="takes a Ledger"):
        activities("ledger.db", agent="support")
    with pytest.raises(ConfigurationError, match="agent must be"):
        activities(open_ledger(), agent=None)


def test_the_manuals_program_runs(address, tmp_path):
    page = (ROOT / "docs/guides/temporal.md").read_text()
    (program,) = re.findall(r"```python file=refunds.py\n(.*?)```", page, re.S)
    (tmp_path / "refunds.py").write_text(program)

    ran = subprocess.run([sys.executable, "refunds.py", address], cwd=tmp_path, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    assert re.search(r"completed.*succeeded +allowed +changed +refund", ran.stdout, re.S)
