"""A server that falls silent, or goes away for a while."""

import signal
import subprocess
import threading
from contextlib import closing

import pytest

from ledger import ConfigurationError, StoreError
from ledger._errors import StoreBusyError
from ledger._store import Store
from ledger._store.committer import Committer, Write
from tests.store.writes import pay, row, shop
from tests.support import eventually, spawn
from tests.support.postgres import Server
from tests.support.relay import Relay


def transact(store):
    with store.database.transaction() as transaction:
        return transaction.append([row()])


OPERATIONS = {
    "read": lambda store: store.head() + 1,
    "append": lambda store: Committer(store.database).commit(Write([row()])),
    "large append": lambda store: Committer(store.database).commit(Write([row(body=bytes(2**23))])),
    "transaction": transact,
}


@pytest.fixture
def relay(postgres_server):
    with Relay(postgres_server.port) as relay:
        yield relay


@pytest.fixture
def store(relay, postgres_url):
    Store(postgres_url).close()
    with closing(Store(f"{relay.route(postgres_url)}&timeout=1&connect_timeout=2")) as store:
        store.database.append([row()])
        yield store


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_silent_connection_is_replaced_and_so_is_its_twin(store, relay, operation):
    relay.silence()

    assert OPERATIONS[operation](store) == 2

    store.database.patience = 0  # A second silence would now be an error.
    assert store.database.append([row()]) == store.head()


def test_no_tool_runs_while_the_server_stays_silent(relay, postgres_url):
    with shop(f"{relay.route(postgres_url)}&timeout=1", paid := []) as ledger:
        run = ledger.run(agent="a")
        relay.all_silent = True

        with pytest.raises(StoreError, match="cannot reach"):
            run.execute("pay", {"order": "A"})

    assert paid == []


def test_silence_within_a_transaction_fails_it(store, relay):
    with pytest.raises(StoreError, match=r"has not answered for 1\.2 s"), store.database.transaction() as transaction:
        transaction.append([row()])
        relay.silence()

    assert store.head() == 1


def test_the_server_gives_up_a_statement_that_takes_too_long(store):
    with pytest.raises(StoreBusyError, match="statement timeout"):
        store.database.query("SELECT pg_sleep(60)")

    assert store.head() == 1


@pytest.mark.parametrize("key", ["", "k"])
def test_ctrl_c_ends_the_wait_for_a_silent_server(relay, postgres_url, key):
    program = """
        import signal, sys
        from tests.store.writes import shop
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = shop(sys.argv[1], paid := []).run(agent="a")
        print(flush=True)
        sys.stdin.readline()
        try:
            run.execute("pay", {"order": "A"}, idempotency_key=sys.argv[2] or None)
        except KeyboardInterrupt:
            print("interrupted", paid)
    """
    with spawn(program, f"{relay.route(postgres_url)}&timeout=3600", key, stdin=subprocess.PIPE) as caller:
        try:
            caller.stdout.readline()
            relay.silence()
            print(file=caller.stdin, flush=True)
            eventually(lambda: relay.swallowed)

            caller.send_signal(signal.SIGINT)

            assert caller.communicate(timeout=60)[0] == "interrupted []\n"
        finally:
            caller.kill()


def test_a_keyed_call_rides_out_a_restart(postgres_server):
    with Server("fsync=off") as server, shop(server.url, paid := []) as ledger:
        run = ledger.run(agent="a")
        server.stop()
        (starting := threading.Timer(0.3, server.start)).start()

        assert [pay(run, "A").replayed for _ in range(2)] == [False, True]
        assert paid == ["A"]
        starting.join()


@pytest.mark.parametrize("timeout", ["", "0", "-1", "nan", "30s", "1e9"])
def test_a_timeout_that_is_no_number_of_seconds_is_refused(postgres_url, timeout):
    with pytest.raises(ConfigurationError, match="number of seconds"):
        Store(f"{postgres_url}&timeout={timeout}")
