import asyncio
import json

import pytest

from ledger import Ledger, StoreError, tool
from tests.support import AllowAll, connect, spawn, types
from tests.support.postgres import Server
from tests.support.relay import Relay

FILLING = """
    import json, resource, signal, sys
    from ledger import Grants, Ledger, OutcomeNotRecorded, StoreError, tool
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    ran = []

    def room(limit):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    @tool
    def pay(fill: bool):
        ran.append(fill)
        if fill:
            room(1)
        return "paid"

    run = Ledger(sys.argv[1], tools=[pay], policy=Grants({"a": ["pay"]}), seal=False).run(agent="a")
    try:
        run.execute("pay", {"fill": True})
    except OutcomeNotRecorded as error:
        first = error.result
    try:
        run.execute("pay", {"fill": False})
    except StoreError as error:
        second = str(error)
    room(resource.RLIM_INFINITY)
    print(json.dumps([first.action_id, first.output, second, list(ran), run.execute("pay", {"fill": False}).status]))
"""


@pytest.mark.parametrize("caller", ["sync", "async"])
def test_a_start_that_cannot_be_stored_runs_nothing(open_ledger, location, caller):
    ran = []
    ledger = open_ledger(tool(id="pay")(lambda: ran.append(True)), seal=False)
    run = ledger.run(agent="a")
    before = ledger._store.head()
    with connect(location) as connection:
        connection.execute("ALTER TABLE lookups RENAME TO mislaid")

    with pytest.raises(StoreError, match="lookups"):
        run.execute("pay") if caller == "sync" else asyncio.run(run.aexecute("pay"))

    assert (ran, ledger._store.head()) == ([], before)


def test_a_full_disk_stops_new_calls_and_hands_back_a_result_that_was_not_stored(sqlite_path):
    action_id, output, complaint, ran, afterwards = json.loads(spawn(FILLING, sqlite_path).communicate()[0])

    assert (output, ran, afterwards) == ("paid", [True], "succeeded")
    assert "disk full" in complaint
    with Ledger(sqlite_path) as ledger:
        assert types(ledger, action_id)[-1] == "tool.started"


def test_a_lost_reply_to_either_commit_neither_fails_nor_repeats_the_call(postgres_server, postgres_url):
    ran = []

    with Relay(postgres_server.port) as relay:

        @tool
        def pay():
            ran.append(1)
            relay.drop_next_append_reply()

        with Ledger(relay.route(postgres_url), tools=[pay], policy=AllowAll()) as ledger:
            run = ledger.run(agent="a")
            relay.drop_next_append_reply()

            result = run.execute("pay", idempotency_key="k")

            assert (result.status, result.replayed, ran, relay.dropped) == ("succeeded", False, [1], 2)
            assert len(types(ledger, result.action_id)) == 6


def test_a_ledger_reconnects_after_the_server_restarts(postgres_server):
    with Server() as server:

        @tool
        def restart():
            server.stop()
            server.start()

        with Ledger(server.url, tools=[restart], policy=AllowAll(), timeout_ms=120_000) as ledger:
            result = ledger.run(agent="a").execute("restart")

            assert types(ledger, result.action_id)[-1] == "action.completed"
