"""Against a real local Temporal server, with workers in processes of their own."""

import asyncio
import os
import shutil
import socket
import subprocess
import uuid
from contextlib import suppress

import pytest
from temporalio.client import Client, WorkflowFailureError

import projections
from ledger import Ledger
from tests.support import eventually, missing, spawn
from tests.support.postgres import free_port

WORKER = """
    import asyncio, os, sys
    from datetime import timedelta

    from temporalio import workflow
    from temporalio.client import Client
    from temporalio.common import RetryPolicy
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    from ledger import Decision, Ledger, tool
    from ledger.adapters.temporal import FINISH_RUN, activities

    address, queue, location, bank = sys.argv[1:]

    @tool(timeout_ms=3000)
    def refund(amount: int, crash: bool = False) -> str:
        with open(bank, "a") as file:
            print(amount, file=file)
        if crash:
            os.kill(os.getpid(), 9)
        return "refunded"

    class Limits:
        def decide(self, request):
            amount = request.input["amount"]
            return Decision.allow() if amount <= 100 else Decision.ask() if amount <= 1000 else Decision.deny()

    @workflow.defn
    class Refunds:
        @workflow.run
        async def run(self, inputs: list) -> list:
            options = {
                "start_to_close_timeout": timedelta(seconds=60),
                "heartbeat_timeout": timedelta(seconds=4),
                "retry_policy": RetryPolicy(backoff_coefficient=1),
            }
            outputs = [await workflow.execute_activity("refund", given, **options) for given in inputs]
            return [*outputs, await workflow.execute_activity(FINISH_RUN, **options)]

    async def main():
        with Ledger(location, tools=[refund], policy=Limits()) as ledger:
            worker = Worker(
                await Client.connect(address),
                task_queue=queue,
                workflows=[Refunds],
                activities=activities(ledger, agent="support"),
                workflow_runner=UnsandboxedWorkflowRunner(),
                max_cached_workflows=0,
            )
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

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    quiet = {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with subprocess.Popen(command, env=quiet, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(listening)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def cluster(address, postgres_url, tmp_path):
    class Cluster:
        queue, bank, ledger = uuid.uuid4().hex, tmp_path / "bank", Ledger(postgres_url)

        def run(self, inputs, meanwhile=lambda: None):
            async def main():
                client = await Client.connect(address)
                handle = await client.start_workflow("Refunds", inputs, id=uuid.uuid4().hex, task_queue=self.queue)
                await asyncio.to_thread(meanwhile)
                return await handle.result()

            return asyncio.run(main())

    cluster = Cluster()
    cluster.bank.touch()
    cluster.workers = [spawn(WORKER, address, cluster.queue, postgres_url, cluster.bank) for _ in range(2)]
    try:
        for worker in cluster.workers:
            worker.stdout.readline()
        yield cluster
    finally:
        for worker in cluster.workers:
            worker.kill()
            worker.communicate()
        cluster.ledger.close()


def test_a_retry_on_another_worker_does_not_repeat_the_write_and_the_ledger_shows_the_doubt(cluster):
    def refusals():
        return {event.error_code for event in cluster.ledger._store.read(topics=["action.failed"])}

    def settle():
        eventually(lambda: "in_doubt" in refusals(), seconds=120)
        (doubt,) = projections.doubts(cluster.ledger)
        cluster.ledger.resolve(doubt.action_id, effect="applied", by="reviewer")

    *_, last, run_id = cluster.run([{"amount": 40, "crash": True}, {"amount": 5}], settle)

    assert sorted(str(worker.poll()) for worker in cluster.workers) == ["-9", "None"]
    assert (last, cluster.bank.read_text()) == ("refunded", "40\n5\n")
    rows = projections.receipt(cluster.ledger, run_id).tools
    assert (rows[0].status, rows[0].effect) == ("unknown", "applied")


def test_approval_rejection_and_denial_reach_the_workflow(cluster):
    def answer(verb):
        return lambda: verb(eventually(lambda: projections.approvals(cluster.ledger))[0].action_id, by="reviewer")

    assert cluster.run([{"amount": 500}], answer(cluster.ledger.approve))[0] == "refunded"
    for given, meanwhile in (({"amount": 600}, answer(cluster.ledger.reject)), ({"amount": 5000}, lambda: None)):
        with pytest.raises(WorkflowFailureError) as failure:
            cluster.run([given], meanwhile)
        assert failure.value.cause.cause.type == "authorization_denied"

    assert cluster.bank.read_text() == "500\n"
    assert len(list(cluster.ledger._store.read(topics=["tool.escalated"]))) == 2
