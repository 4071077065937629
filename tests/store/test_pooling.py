"""Behind a real PgBouncer."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

import projections
from ledger import StoreError
from ledger._errors import ConflictError
from ledger._proof.copying import copy
from ledger._store import Store
from tests.store.writes import USUAL, pay, row, shop
from tests.support import cli, connect

MODES = ["transaction", "session"]
SESSION = """
SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
UNION ALL SELECT name, statement FROM pg_prepared_statements
UNION ALL SELECT locktype, mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""


def stranger(pool, url):
    """Another application on the same pool."""
    return psycopg.connect(pool.route(url).partition("?")[0], autocommit=True, prepare_threshold=None)


@pytest.mark.parametrize(("mode", "size"), [("transaction", 1), ("session", 6)])
def test_tenants_that_share_a_pool_keep_to_their_own_ledgers(start_pool, postgres_url, mode, size):
    def work(tenant):
        with shop(pool.route(f"{postgres_url}_{tenant}"), paid := []) as ledger:
            for number in range(10):
                with ledger.run(agent=tenant, subjects=[f"s{number}"]) as run:
                    assert [pay(run, f"order-{number}").replayed for _ in range(2)] == [False, True]
            ledger.erase(subject="s0", reason="asked")
            ledger.seal()
            projections.rebuild(ledger)
        return len(paid)

    with start_pool(mode, size=size) as pool, ThreadPoolExecutor() as threads:
        assert list(threads.map(work, ["acme", "globex"])) == [10, 10]

        for tenant in ("acme", "globex"):
            assert [run.agent for run in projections.runs(f"{postgres_url}_{tenant}")] == [tenant] * 10
            assert projections.verify(pool.route(f"{postgres_url}_{tenant}")).verdict == "intact"


@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_left_on_the_servers_session(start_pool, postgres_url, mode):
    with start_pool(mode, size=2) as pool:
        with closing(Store(pool.route(postgres_url))) as store:
            for _ in range(USUAL):
                taken = row()
                assert store.database.append([taken]) == store.head()
            with pytest.raises(ConflictError):
                store.database.append([taken])
            with pytest.raises(StoreError, match="read-only"):
                store.database.query("DELETE FROM contents")
            with pytest.raises(ZeroDivisionError), store.database.transaction():
                _ = 1 / 0
            assert store.database.may_append()

        one, two = stranger(pool, postgres_url), stranger(pool, postgres_url)
        with one, two, one.transaction(), two.transaction():  # Together they hold the whole pool.
            assert one.execute(SESSION).fetchall() == two.execute(SESSION).fetchall() == []


def test_what_others_leave_on_the_session_misleads_nothing(start_pool, postgres_url):
    Store(other := f"{postgres_url}_other").close()
    with start_pool("transaction") as pool, closing(Store(pool.route(postgres_url))) as store:
        with stranger(pool, postgres_url) as app:
            app.execute(f"SET search_path = {other.partition('schema=')[2]}")
            app.execute("SET synchronous_commit = off; SET default_transaction_isolation = serializable")
            app.execute("CREATE TEMP TABLE stored_events (position bigint); INSERT INTO stored_events VALUES (99)")

        assert [store.database.append([row()]) for _ in range(2)] == [1, store.head()]
        with store.database.transaction() as transaction:
            settings = [transaction.execute(f"SHOW {name}") for name in ("synchronous_commit", "transaction_isolation")]

    assert settings == [[("on",)], [("read committed",)]]
    with connect(other) as raw:
        assert raw.execute("SELECT * FROM stored_events").fetchall() == []


@pytest.mark.parametrize("pooled", [False, True])
def test_writers_whose_default_is_serializable_do_not_conflict(start_pool, postgres_url, pooled):
    role = f"r{uuid.uuid4().hex}"
    with connect(postgres_url) as raw:
        raw.execute(f"CREATE ROLE {role} LOGIN SUPERUSER")
        raw.execute(f"ALTER ROLE {role} SET default_transaction_isolation = serializable")
    url = postgres_url.replace("postgres@", f"{role}@")

    def write(location):
        with closing(Store(location)) as store:
            return [store.database.append([row()]) for _ in range(50)]

    with start_pool("transaction", size=3, users=[role]) as pool, ThreadPoolExecutor() as threads:
        positions = threads.map(write, [pool.route(url) if pooled else url] * 3)

        assert sorted(at for own in positions for at in own) == list(range(1, 151))


@pytest.fixture
def role(postgres_url):
    """A role whose path starts with a schema of its own, and its URL, which names none."""
    name = f"r{uuid.uuid4().hex}"
    with connect(postgres_url) as raw:
        raw.execute(f"CREATE ROLE {name} LOGIN SUPERUSER; CREATE SCHEMA {name}; CREATE SCHEMA {name}_other")
        raw.execute(f"CREATE ROLE {name}_other SUPERUSER")
    return name, postgres_url.replace("postgres@", f"{name}@").partition("?")[0]


@pytest.mark.parametrize("left", ["search_path", "role"])
@pytest.mark.parametrize("mode", MODES)
def test_a_url_without_a_schema_does_not_follow_another_client(start_pool, role, mode, left):
    name, url = role
    with start_pool(mode, size=1 if mode == "transaction" else 2, users=[name]) as pool:
        with closing(Store(url)) as direct:
            pass
        with stranger(pool, url) as app:
            app.execute(f"SET {left} = {name}_other")

        with closing(Store(pool.route(url))) as pooled:
            assert pooled.ledger_id == direct.ledger_id


def test_a_pool_that_was_left_in_another_ledgers_schema_is_not_guessed_at(start_pool, role):
    name, url = role
    Store(f"{url}?schema={name}_other").close()
    with start_pool("transaction", users=[name]) as pool:
        with stranger(pool, url) as app:
            app.execute(f"SET search_path = {name}_other")

        with pytest.raises(StoreError, match=r"cannot tell which ledger.*\?schema="):
            Store(pool.route(url))


@pytest.mark.parametrize("given_by", ["options", "the role", "the database"])
def test_the_path_of_a_login_still_chooses_the_schema(start_pool, role, given_by):
    name, url = role
    with connect(url) as raw:
        raw.execute(f"CREATE DATABASE {name}")
        if given_by != "options":
            raw.execute(f"ALTER {given_by.split()[1]} {name} SET search_path = chosen")
    url = f"{url.rpartition('/')[0]}/{name}"
    with psycopg.connect(url, autocommit=True) as raw:
        raw.execute("CREATE SCHEMA chosen")

    with start_pool("transaction", users=[name]) as pool:
        for location in [f"{url}?options=-csearch_path%3Dchosen"] if given_by == "options" else [url, pool.route(url)]:
            with closing(Store(location)) as store:
                assert store.database.address.endswith("?schema=chosen")


def test_a_ledger_is_erased_copied_and_restored_through_a_pool_of_one(start_pool, postgres_url):
    with start_pool("transaction") as pool:
        source, backup, back = (f"{pool.route(postgres_url)}{end}&timeout=2" for end in ("", "_backup", "_back"))
        with shop(source, []) as ledger:
            for subject in ("ann", "bob"):
                with ledger.run(agent="a", subjects=[subject]) as run:
                    pay(run, subject)
            assert len(ledger.erase(subject="ann", reason="asked").runs) == 1
            ledger.seal()

            assert copy(ledger._store, backup) == ledger._store.head()
        assert cli("restore", backup, "--db", back).returncode == 0

        with shop(back, []) as ledger:
            assert projections.verify(back).verdict == "intact"
            assert pay(ledger.run(agent="a"), "bob").replayed


def test_a_full_pool_is_named_as_a_possible_cause(start_pool, postgres_url):
    with start_pool("transaction") as pool, stranger(pool, postgres_url) as app:
        app.execute("BEGIN")

        with pytest.raises(StoreError, match="no connection free"):
            Store(f"{pool.route(postgres_url)}&timeout=0.2")
