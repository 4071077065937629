"""A schema's name may come to mean another ledger. Each test starts from one that the first release made."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import projections
from ledger import StoreError
from ledger._proof.copying import copy
from ledger._store import Store
from tests.frozen.formats import FOLDERS, thaw_postgres
from tests.store.writes import pay, row, shop, warm_up
from tests.support import connect, eventually


def noted():
    """Like a real event, it has an envelope of its own."""
    stream, version, topic, _, body, keys = row()
    return stream, version, topic, stream.encode(), body, keys


class Scene:
    def __init__(self, server):
        self.role = f"r{uuid.uuid4().hex}"
        self._database = thaw_postgres(FOLDERS[0], server, self.role).partition("?")[0]
        self.sql(
            f"CREATE ROLE {self.role} LOGIN; GRANT USAGE ON SCHEMA frozen TO {self.role};"
            f"GRANT SELECT ON ALL TABLES IN SCHEMA frozen TO {self.role};"
            f"GRANT EXECUTE ON FUNCTION frozen.ledger_append TO {self.role}"
        )

    def url(self, schema="frozen", who="owner"):
        url = f"{self._database}?schema={schema}"
        return url if who == "owner" else url.replace("postgres@", f"{self.role}@")

    def open(self, schema="frozen", who="owner"):
        return closing(Store(self.url(schema, who)))

    def sql(self, statement):
        with connect(self.url()) as raw:
            cursor = raw.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def heads(self):
        return [self.sql(f"SELECT count(*) FROM {name}.stored_events")[0][0] for name in ("archive", "frozen")]

    def rename(self, namesake="another ledger"):
        self.sql("ALTER SCHEMA frozen RENAME TO archive")
        if namesake == "a copy":
            with closing(Store(self.url("archive"), "read")) as archive:
                copy(archive, self.url())
        else:
            Store(self.url()).close()
        self.sql(
            f"GRANT USAGE ON SCHEMA frozen TO {self.role}; GRANT SELECT ON ALL TABLES IN SCHEMA frozen TO {self.role};"
            f"GRANT EXECUTE ON FUNCTION frozen.ledger_append TO {self.role}"
        )
        return self.heads()


@pytest.fixture
def scene(postgres_server):
    return Scene(postgres_server)


@pytest.mark.parametrize("namesake", ["another ledger", "a copy"])
def test_a_renamed_schema_is_written_to_under_its_new_name(scene, namesake):
    archive, other = scene.rename(namesake)

    with scene.open("archive") as store:
        store.database.append([row()])

    assert scene.heads() == [archive + 1, other]


def test_who_may_only_append_is_refused_a_renamed_schema_until_its_owner_has_opened_it(scene):
    archive, other = scene.rename("a copy")

    with scene.open("archive", "appender") as store:
        with pytest.raises(StoreError, match=r"was renamed.*ledger rebuild"):
            store.database.append([row()])
        assert store.head() == archive
        projections.rebuild(scene.url("archive"))
        store.database.append([row()])

    assert scene.heads() == [archive + 1, other]


@pytest.mark.parametrize("who", ["owner", "appender"])
def test_an_open_ledger_neither_reads_nor_writes_its_namesake(scene, who):
    with shop(scene.url(who=who), paid := []) as ledger, scene.open(who=who) as store:
        run = ledger.run(agent="a")
        warm_up(store.database)
        before = scene.rename()

        for act in (lambda: run.execute("pay", {"order": "A"}), store.head, lambda: store.database.append([row()])):
            with pytest.raises(StoreError, match="no longer holds the ledger"):
                act()

    assert (paid, scene.heads()) == ([], before)


def test_the_same_tables_under_another_id_are_not_written_to(scene):
    with scene.open() as store:
        warm_up(store.database)
        scene.sql("DROP TRIGGER append_only ON ledger_meta; UPDATE ledger_meta SET value = '' WHERE name = 'ledger_id'")

        with pytest.raises(StoreError, match="no longer holds the ledger"):
            store.database.append([row()])


def test_an_open_ledger_goes_on_in_a_copy_that_took_its_place(scene):
    with scene.open() as store:
        warm_up(store.database)
        archive, other = scene.rename("a copy")

        store.database.append([row()])

    assert scene.heads() == [archive, other + 1]


@pytest.mark.parametrize("others_wrote", [False, True])
@pytest.mark.parametrize("last", ["an append", "a transaction", "found on opening"])
def test_an_open_ledger_does_not_follow_a_restore(postgres_url, tmp_path, last, others_wrote):
    name = postgres_url.partition("schema=")[2]
    with closing(Store(postgres_url)) as store, connect(postgres_url) as raw:
        warm_up(store.database)
        copy(store, tmp_path / "backup.db")
        if last == "a transaction":
            with store.database.transaction() as transaction:
                transaction.append([noted()])
        else:
            store.database.append([noted()])
        with closing(Store(postgres_url)) as later, closing(Store(tmp_path / "backup.db", "read")) as backup:
            stale = (later if last == "found on opening" else store).database
            raw.execute(f"ALTER SCHEMA {name} RENAME TO {name}_old")
            head = copy(backup, postgres_url)
            if others_wrote:
                with closing(Store(postgres_url)) as other:
                    head = other.database.append([noted(), noted()])

            for act in (lambda: stale.append([row()]), lambda: stale.query("SELECT 1"), stale.transaction().__enter__):
                with pytest.raises(StoreError, match="lost events while it was open"):
                    act()
            assert raw.execute("SELECT count(*) FROM stored_events").fetchall() == [(head,)]


@pytest.mark.parametrize("pooled", [False, True])
def test_no_key_pays_twice_when_the_server_itself_is_set_back(postgres_url, start_pool, pooled):
    with start_pool("transaction") as pool, connect(postgres_url) as raw:
        location = pool.route(postgres_url) if pooled else postgres_url
        with shop(location, paid := []) as ledger:
            run, head = ledger.run(agent="a"), ledger._store.head()
            pay(run, "A")
            # As after a recovery to an earlier time, the tables are the same ones. Only a pool hides the restart.
            raw.execute("SET session_replication_role = replica")
            for table in ("stored_events", "contents", "lookups"):
                raw.execute(f"DELETE FROM {table} WHERE position > {head}")
            if not pooled:
                ledger._store.database.release()

            for _ in range(2):
                with pytest.raises(StoreError, match="lost events while it was open"):
                    pay(run, "A")

    assert paid == ["A"]


def test_an_append_that_waits_while_its_schema_is_renamed_is_undone(scene):
    with scene.open(who="appender") as store, connect(scene.url()) as holder, ThreadPoolExecutor() as threads:
        store.database.append([row()])
        with holder.transaction():
            holder.execute("SELECT pg_advisory_xact_lock('stored_events'::regclass::oid::integer, hashtext('append'))")
            waiting = threads.submit(store.database.append, [row()])
            eventually(lambda: scene.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            before = scene.rename()

        assert "no longer holds the ledger" in str(waiting.exception())
    assert scene.heads() == before


def test_a_transaction_during_which_its_schema_is_renamed_is_undone(scene):
    refusal = pytest.raises(StoreError, match="no longer holds the ledger")

    with scene.open() as store, refusal, store.database.transaction() as transaction:
        scene.rename("a copy")
        transaction.execute("DELETE FROM contents")

    assert scene.sql("SELECT count(*) > 0 FROM frozen.contents") == [(True,)]


def test_who_may_only_append_works_through_a_pool_with_the_first_releases_function(scene, start_pool):
    function = "SELECT prosrc FROM pg_proc WHERE proname = 'ledger_append'"
    before = scene.sql(function)

    with start_pool("transaction", users=[scene.role]) as pool:
        ledger = shop(pool.route(scene.url(who="appender")), paid := [])
        with ledger, ledger.run(agent="a") as run:
            assert [pay(run, "A").ok for _ in range(2)] == [True, True]

    assert (paid, scene.sql(function)) == (["A"], before)


@pytest.mark.parametrize("name", ["Mixed%20Case", "a%22b%27c%5Cd", "x%3F%241%25s", "%C3%A9,select"])
def test_any_name_will_do_for_a_schema(postgres_url, name):
    with closing(Store(f"{postgres_url}{name}")) as store:
        warm_up(store.database)

        assert store.database.append([row()]) == store.head()
