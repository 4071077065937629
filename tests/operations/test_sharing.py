"""One PostgreSQL for many hosts and tenants, with the roles that the manual gives."""

import json
import re
import uuid

import psycopg
import pytest

import projections
from ledger import Ledger, StoreError, tool
from projections import verify
from tests.support import ROOT, AllowAll, AskAlways, cli, connect

echo = tool(id="echo")(lambda text: text)


@pytest.fixture
def as_role(postgres_url):
    """The URL of the test's ledger for each role of docs/guides/operations.md."""
    Ledger(postgres_url).close()
    projections.rebuild(postgres_url)
    suffix = uuid.uuid4().hex
    (script,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/guides/operations.md").read_text(), re.S)
    script = re.sub(r"ledger_(writer|reader|keeper)", rf"\1_{suffix}", script)
    with connect(postgres_url) as owner:
        owner.execute(script.replace("acme", postgres_url.partition("schema=")[2]))
    return lambda role: postgres_url.replace("postgres@", f"{role}_{suffix}@")


def test_hosts_that_can_only_append_share_approvals_keys_and_cancellation(as_role, tmp_path, monkeypatch):
    def host(name):
        monkeypatch.setenv("LEDGER_HOME", str(tmp_path / name))
        return Ledger(as_role("writer"), tools=[echo], policy=AskAlways())

    with host("one") as one, host("two") as two:
        run = one.run(agent="a", subjects=["s"])
        action_id = run.execute("echo", {"text": "x"}, idempotency_key="k").action_id
        two.approve(action_id, by="reviewer")
        assert two.resume(action_id).ok
        assert run.execute("echo", {"text": "x"}, idempotency_key="k").replayed
        two.cancel(run.id)
        assert run.execute("echo", {"text": "y"}).status == "cancelled"
        with pytest.raises(StoreError, match="permission denied"):
            one.erase(subject="s", reason="hiding")

    with Ledger(as_role("keeper")) as keeper:
        keeper.erase(subject="s", reason="asked")
        keeper.seal()
    assert verify(as_role("reader")).verdict == "intact"
    assert projections.metrics(as_role("reader")).tools == projections.metrics(as_role("keeper")).tools


def test_the_keeper_fills_an_index_that_was_built_before_the_first_event(as_role):
    with Ledger(as_role("writer")) as ledger:
        run = ledger.run(agent="a")

    list(projections.runs(as_role("keeper")))

    with connect(as_role("reader")) as raw:
        assert raw.execute("SELECT run_id::text FROM index_runs_2").fetchall() == [(run.id,)]


@pytest.mark.parametrize("role", ["writer", "reader"])
def test_neither_role_can_change_a_table(as_role, role):
    with connect(as_role(role)) as raw:
        for statement in (
            "DELETE FROM contents",
            "INSERT INTO contents VALUES (1, '')",
            "UPDATE stored_events SET topic = ''",
            "DELETE FROM checkpoints",
            "DELETE FROM index_runs_2",
            "TRUNCATE lookups",
            "DROP TRIGGER append_only ON stored_events",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                raw.execute(statement)


def test_a_role_that_can_only_read_cannot_append(as_role):
    with Ledger(as_role("reader")) as ledger, pytest.raises(StoreError, match="permission denied"):
        ledger.run(agent="a")


def test_a_role_without_rights_gets_no_verdict(as_role, postgres_url):
    reader = as_role("reader")
    with Ledger(postgres_url) as ledger, connect(postgres_url) as owner:
        ledger.seal()
        role, schema = re.search(r"//(\w+)@.*schema=(\w+)", reader).groups()
        owner.execute(f"REVOKE USAGE ON SCHEMA {schema} FROM {role}")

    with pytest.raises(StoreError, match="may not use its schema"):
        verify(reader)


def test_tenants_have_their_own_order_key_and_lock_and_can_be_read_together(postgres_url, sqlite_path):
    locations = [postgres_url, f"{postgres_url}_b", sqlite_path]
    first, second, third = (Ledger(location, tools=[echo], policy=AllowAll()) for location in locations)

    def work(ledger):
        with ledger, ledger.run(agent="a") as run:
            assert not run.execute("echo", {"text": "x"}, idempotency_key="k").replayed
        return ledger.seal().size

    with first._store.database.transaction():
        sizes = [work(second), work(third)]
    sizes.append(work(first))

    flags = [part for location in locations for part in ("--db", location)]
    assert sizes == [10, 10, 10]
    assert len({cli("key", "--db", location).stdout for location in locations}) == 3
    assert json.loads(cli("metrics", "--json", *flags).stdout)["tools"]["succeeded"] == 3
    assert len(json.loads(cli("runs", "--json", *flags).stdout)) == 3
