"""What users stored with a release opens, whole, in this one. Never change a frozen file to make these pass."""

import json
import shutil
import uuid
from importlib import import_module

import pytest
from freezegun import freeze_time

import projections
from ledger import IllegalTransitionError, Ledger, StoreError, import_logs
from ledger._domain.catalogue import EVENT_TYPES
from ledger._store.database import FORMAT
from tests.frozen.answers import ask, lost
from tests.frozen.formats import FOLDERS, HERE, thaw_postgres, thaw_sqlite
from tests.frozen.shop import INPUTS, LOGS, PAID, Shop
from tests.support import cli, connect


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def frozen(folder):
    return json.loads((folder / "answers.json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def thawed(request, folder, frozen, tmp_path, ledger_home):
    """A copy of the ledger and of its keys, at the time when its answers were taken."""
    shutil.copytree(folder / "home", ledger_home, dirs_exist_ok=True)
    if request.param == "sqlite":
        location = thaw_sqlite(folder, tmp_path / "ledger.db")
    else:
        import_module("psycopg")  # Its C extension must meet the real datetime.
        location = thaw_postgres(folder, request.getfixturevalue("postgres_server"), f"t{uuid.uuid4().hex}")
    with freeze_time(frozen["asked_at"], ignore=["_pytest"]):
        yield location


@pytest.fixture
def shop(thawed):
    """Whatever a test adds, the log must still continue the frozen checkpoint, under the frozen key."""
    shop = Shop(thawed)
    with shop.ledger:
        yield shop
    report = projections.verify(thawed)
    assert (report.verdict, report.unsealed) == ("intact", 0)


def bundled(folder):
    return [json.loads(line) for line in (folder / "everything.bundle").read_bytes().splitlines()]


def fields_of(lines):
    """Each event type, with each key that its envelopes or its content have."""
    stored = [
        (json.loads(line["envelope"]), json.loads(line.get("content", "{}"))) for line in lines if "envelope" in line
    ]
    return {(envelope["type"], key) for envelope, content in stored for key in (*envelope, *content)}


def run_named(ledger, task):
    return next(run.run_id for run in projections.runs(ledger) if run.task == task)


def verdict(folder, *arguments):
    answer = cli(
        "verify", *arguments, "--key", folder / "verifier.key", "--checkpoint", folder / "checkpoint", "--json"
    )
    return answer.returncode, json.loads(answer.stdout)["verdict"], json.loads(answer.stdout)["sealed"]


def test_the_present_format_is_frozen():
    assert HERE / f"format-{FORMAT}" in FOLDERS


def test_every_event_type_is_frozen():
    frozen = {kind for folder in FOLDERS for kind, _ in fields_of(bundled(folder))}

    assert frozen == set(EVENT_TYPES), "have shop.py record a new type, and run `scripts/freeze format`"


def test_the_program_that_wrote_them_still_runs_and_stores_the_same_fields(folder, location, tmp_path):
    shop = Shop(location)
    with shop.ledger:
        shop.play()

    cli("export", "--db", location, "-o", tmp_path / "everything.bundle", check=True)
    assert fields_of(bundled(folder)) - fields_of(bundled(tmp_path)) == set()
    assert projections.verify(location).verdict == "intact"


def test_the_tables_change_only_with_the_format(sqlite_path, tmp_path):
    def definitions(location):
        with connect(location) as connection:
            found = connection.execute("SELECT sql FROM sqlite_master WHERE tbl_name NOT LIKE 'index%'")
            return {" ".join(sql.split()) for (sql,) in found if sql}

    Ledger(sqlite_path).close()

    assert definitions(sqlite_path) == definitions(thaw_sqlite(HERE / f"format-{FORMAT}", tmp_path / "frozen.db"))


def test_the_checkpoint_that_was_witnessed_then_still_shows_a_cut(folder, tmp_path, ledger_home):
    shutil.copytree(folder / "home", ledger_home, dirs_exist_ok=True)
    location = thaw_sqlite(folder, tmp_path / "ledger.db")
    with connect(location) as connection:
        for table in ("stored_events", "lookups"):
            connection.execute(f"DROP TRIGGER {table}_no_delete")
        for table in ("stored_events", "lookups", "contents"):
            connection.execute(f"DELETE FROM {table} WHERE position > 1")
        for table in ("checkpoints", "leaf_marks", "tracking"):
            connection.execute(f"DELETE FROM {table}")
        for (cache,) in connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'index%'"
        ).fetchall():
            connection.execute(f"DROP TABLE {cache}")

    assert projections.verify(location).verdict == "broken"
    shutil.rmtree(ledger_home)
    assert projections.verify(location).verdict == "unanchored"


def test_the_store_and_the_bundle_verify_with_the_key_alone(folder, thawed, tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "elsewhere"))
    size = sum("envelope" in line for line in bundled(folder))

    assert verdict(folder, "--db", thawed) == verdict(folder, folder / "everything.bundle") == (0, "intact", size)


def test_every_stored_field_reads_back(folder, thawed):
    stored = [line for line in bundled(folder) if "envelope" in line]

    for line, event in zip(stored, projections.events(thawed), strict=True):
        content = json.loads(line.get("content", "null"))
        written = json.loads(line["envelope"]) | {"position": line["position"]}
        written["content"] = content and {name: value for name, value in content.items() if name != "salt"}
        assert list(lost(written, event.model_dump(mode="json"))) == []


@pytest.mark.parametrize("caches", ["as found", "rebuilt"])
def test_every_answer_is_as_it_was(frozen, thawed, caches):
    if caches == "rebuilt":
        projections.rebuild(thawed)

    now = {question: ask(thawed, question) for question in frozen["answers"]}

    assert list(lost(frozen["answers"], now)) == []


def test_the_bundles_receipts_are_those_of_the_store(folder, thawed):
    lines = bundled(folder)
    receipts = [line["receipt"] for line in lines if "receipt" in line]

    with freeze_time(lines[0]["created_at"]):
        now = [ask(thawed, f"receipt {receipt['run_id']} --json")["said"] for receipt in receipts]

    assert receipts
    assert list(lost(receipts, now)) == []


def test_old_keys_still_stop_a_repeat(shop):
    with shop.ledger.run(agent="support") as run:
        paid = run.execute("refund", PAID, idempotency_key="refund:A1")
        found = run.execute("look_up", {"order": "A1"}, idempotency_key="look:A1")
        unsure = run.execute("notify", {"to": "customer-2"}, idempotency_key="notify:B1")
        erased = run.execute("refund", {"order": "D1", "amount": 5}, idempotency_key="refund:D1")

    assert (paid.replayed, paid.output, shop.paid) == (True, "refunded 40", [])
    assert (found.replayed, found.output_redacted) == (True, True)
    assert (unsure.error.code, erased.error.code) == ("in_doubt", "idempotency_conflict")


def test_a_budget_stands_where_it_stood(shop, folder):
    spent = ("limit.charged", "total") in fields_of(bundled(folder))
    with shop.budgeted() as ledger, ledger.run(agent="support") as run:
        gifts = [{"order": order, "amount": amount} for order, amount in (("G1", 60), ("G4", 10), ("G5", 1))]
        results = [run.execute("gift", {**gift, "customer": "customer-4"}) for gift in gifts]

    assert [results[0].replayed, results[1].ok, results[2].status == "pending"] == [spent, True, spent]


def test_a_call_that_was_left_waiting_can_be_approved_and_run(shop):
    (waiting,) = projections.approvals(shop.ledger)

    shop.ledger.approve(waiting.action_id, by="finance")

    assert (shop.ledger.resume(waiting.action_id).output, shop.paid) == ("refunded 700", ["B1"])


def test_what_was_undone_is_not_undone_again_and_a_cancelled_run_stays_so(shop):
    run_id = run_named(shop.ledger, "Change of mind")

    assert shop.ledger.compensate(run_id) == []
    assert shop.ledger.attach(run_id).execute("look_up", {"order": "C1"}).status == "cancelled"


def test_a_subject_is_still_found_and_a_hold_still_stands(shop):
    run_id = run_named(shop.ledger, "Refund an order")

    shop.ledger.erase(subject="customer-1", reason="Asked")

    assert "A1" not in str(projections.receipt(shop.ledger, run_id))
    with pytest.raises(IllegalTransitionError, match="hold"):
        shop.ledger.erase(run_id=run_named(shop.ledger, "Leave things open"), reason="Asked")


def test_importing_the_same_logs_adds_nothing(shop):
    before = list(projections.events(shop.ledger))

    import_logs(shop.ledger, [INPUTS / name for name in LOGS])

    assert list(projections.events(shop.ledger)) == before


def test_a_hook_finds_the_call_that_it_began(shop):
    call = {"tool_name": "Bash", "tool_input": {"command": "git status"}, "tool_use_id": "t1"}

    shop.hook("PostToolUse", **call, tool_response={"stdout": "clean"})
    shop.ledger.seal()

    (row,) = projections.receipt(shop.ledger, run_named(shop.ledger, "Tidy the repository")).tools
    assert (row.decision, row.status) == ("allowed", "succeeded")


def test_a_feed_goes_on_where_it_was(shop):
    everything, rest = (list(projections.Feed(shop.ledger, name)) for name in ("new", "reflection"))

    assert rest == everything[1:] != []


def test_a_format_that_is_yet_to_come_is_refused_and_left_alone(folder, tmp_path):
    location = thaw_sqlite(folder, tmp_path / "ledger.db")
    with connect(location) as connection:
        connection.execute("DROP TRIGGER ledger_meta_no_update")
        connection.execute("UPDATE ledger_meta SET value = ? WHERE name = 'format'", (str(FORMAT + 1),))
    before = (tmp_path / "ledger.db").read_bytes()

    with pytest.raises(StoreError, match=f"format {FORMAT + 1}"):
        Ledger(location)

    assert (tmp_path / "ledger.db").read_bytes() == before


@pytest.mark.parametrize(
    ("now", "losses"),
    [
        ({"a": [{"b": 1, "new": 2}]}, 0),
        ({"a": [{}]}, 1),
        ({"a": []}, 1),
        ({"a": [{"b": 2}]}, 1),
        ({"a": [{"b": True}]}, 1),
    ],
)
def test_an_answer_may_gain_fields_and_nothing_else(now, losses):
    assert len(list(lost({"a": [{"b": 1}]}, now))) == losses
