import os
import random
import shutil
import threading
from pathlib import Path

import pytest

import projections
from ledger import Ledger, LedgerError
from ledger import _clock as clock
from ledger._domain.invocation import ToolRequested, ToolStarted, ToolSucceeded
from ledger._proof import lifecycle
from ledger._proof.merkle import leaf_hashes
from ledger._proof.notes import SigningKey
from ledger._proof.tables import marks_of
from projections import verify
from tests.proof import scene


def found(location, **trust):
    report = verify(location, **trust)
    return report.verdict, report.position


def test_the_verdicts_and_their_exit_codes(location, command, move_home):
    def verdict(*flags):
        code, report, _ = command("verify", "--db", location, "--json", *flags)
        return code, report["verdict"], report["unsealed"]

    Ledger(location).close()
    assert verdict() == (3, "empty", 0)
    made = scene.record(location)
    assert verdict() == (0, "intact", 0)
    with scene.opened(location, seal=False) as ledger:
        scene.grow(ledger, 1)
    assert verdict() == (0, "intact", 8)
    assert "8 newer events not sealed yet" in command("verify", "--db", location)[1]

    home = move_home()

    assert verdict() == (3, "unanchored", made.size + 8)
    assert verdict("--key", made.key) == verdict("--checkpoint", made.checkpoint) == (0, "intact", 8)
    assert verdict("--key", SigningKey(made.checkpoint.origin).verifier)[:2] == (1, "broken")
    assert list(home.iterdir()) == []


def test_it_writes_nothing_and_creates_no_store(sqlite_path, tmp_path, ledger_home, command):
    assert command("verify", "--db", sqlite_path)[0] == 1
    assert list(tmp_path.iterdir()) == []
    scene.record(sqlite_path)

    def files():
        return {path: path.read_bytes() for path in (*tmp_path.iterdir(), *ledger_home.rglob("*")) if path.is_file()}

    before = files()
    assert command("verify", sqlite_path)[0] == 0
    assert files() == before


@pytest.mark.parametrize(
    ("statement", "position", "words"),
    [
        ("DELETE FROM stored_events WHERE position = 7", 7, "missing"),
        ("UPDATE stored_events SET topic = 'tool.failed' WHERE position = 6", 6, "column topic"),
        ("UPDATE stored_events SET originator_version = 9 WHERE position = 6", 6, "column originator_version"),
        ("DELETE FROM contents WHERE position = 2", 2, "no erasure"),
        ("INSERT INTO contents SELECT 4, body FROM contents WHERE position = 2", 4, "has none"),
        ("INSERT INTO contents SELECT 900, body FROM contents WHERE position = 2", 900, "does not exist"),
        ("DELETE FROM lookups WHERE position = 3", 3, "lookups lacks"),
        ("UPDATE lookups SET position = 5 - position WHERE position IN (2, 3)", 2, "lookups"),
        ("INSERT INTO lookups SELECT key, 900 FROM lookups WHERE position = 3", 900, "does not exist"),
        ("DELETE FROM checkpoints", None, "removed"),
        ("UPDATE checkpoints SET note = substr(note, 1, 103)", None, "no signature"),
        (f"UPDATE ledger_meta SET value = '{'0' * 64}' WHERE name = 'secret'", None, "ledger_meta"),
        ("DELETE FROM ledger_meta WHERE name = 'secret'", None, "ledger_meta"),
        ("DROP TABLE contents", None, "contents"),
    ],
)
def test_it_names_the_position_and_the_fault(location, statement, position, words):
    scene.record(location)

    scene.tamper(location, statement)

    report = verify(location)
    assert (report.verdict, report.position) == ("broken", position)
    assert words in report.problem


def test_a_changed_envelope_is_located_on_another_machine_too(location, move_home):
    made = scene.record(location)
    scene.backdate(location, 17)
    move_home()

    assert found(location, keys=[made.key]) == ("broken", 17)
    scene.tamper(location, "DELETE FROM leaf_marks")
    assert found(location, keys=[made.key]) == ("broken", 1)


def test_a_change_is_found_by_the_root_even_if_the_marks_were_made_to_fit(location):
    made = scene.record(location)
    scene.backdate(location, 17)
    states = [state for (state,) in scene.tamper(location, "SELECT state FROM stored_events ORDER BY position")]

    scene.tamper(location, "UPDATE leaf_marks SET marks = ?", marks_of(leaf_hashes(states)))

    report = verify(location)
    assert report.verdict == "broken"
    assert report.problem.startswith(f"events 1 to {made.size} do not give the root")


@pytest.mark.parametrize("dropped", [1, 10, None])
def test_a_log_that_was_cut_short_or_emptied_never_verifies(location, dropped, move_home):
    made = scene.record(location)
    keep = made.size - (dropped or made.size)
    scene.cut(location, keep)
    scene.tamper(location, "DELETE FROM checkpoints")
    scene.tamper(location, "DELETE FROM leaf_marks")

    assert found(location) == ("broken", keep + 1)
    move_home()
    assert found(location, checkpoints=[made.checkpoint]) == ("broken", keep + 1)
    assert verify(location, keys=[made.key]).verdict == ("unanchored" if keep else "empty")


def test_a_history_signed_again_with_another_key_is_broken(location, move_home, monkeypatch, ledger_home):
    made = scene.record(location)
    scene.backdate(location, 5)
    scene.tamper(location, "DELETE FROM checkpoints")
    scene.tamper(location, "DELETE FROM leaf_marks")
    move_home()
    with scene.opened(location) as ledger:
        ledger.seal()

    move_home()
    assert verify(location).verdict == "unanchored"
    assert verify(location, keys=[made.key]).verdict == "broken"
    monkeypatch.setenv("LEDGER_HOME", str(ledger_home))
    assert verify(location).verdict == "broken"


@pytest.mark.parametrize(
    ("kinds", "words"),
    [
        ([ToolRequested, ToolStarted], "tool.started cannot follow tool.requested"),
        ([ToolSucceeded], "tool.succeeded has no start"),
        ([ToolRequested, None, ToolSucceeded], "version 3"),
    ],
)
def test_events_out_of_order_are_found_even_if_sealed(sqlite_path, kinds, words):
    made = scene.record(sqlite_path)
    shared = {"originator_id": clock.new_id(), "run_id": made.run, "action_id": made.waiting, "tool_id": "pay"}
    events = [
        kind(originator_version=version, timestamp=clock.now(), effect="none", **shared)
        for version, kind in enumerate(kinds, 1)
        if kind
    ]
    with scene.opened(sqlite_path) as ledger:
        position = ledger._store.append(events)[-1].notification.id

    report = verify(sqlite_path)
    assert report.position == position
    assert words in report.problem


def test_a_stream_that_was_forgotten_is_read_again(location, monkeypatch):
    made = scene.record(location)
    with scene.opened(location) as ledger:
        scene.grow(ledger, 180)
        ledger.approve(made.waiting, by="operator")
        assert ledger.resume(made.waiting).ok
    monkeypatch.setattr(lifecycle, "_REMEMBERED", 0)

    assert found(location) == ("intact", None)


def changed(value, chance):
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value + chance.choice([-1, 1, 1000])
    if isinstance(value, bytes):
        at = chance.randrange(len(value))
        return value[:at] + bytes([value[at] ^ 1 << chance.randrange(8)]) + value[at + 1 :]
    if value is None or isinstance(value, bool) or value == "":
        return "1" if value in (None, "") else not value
    text = str(value)
    at = chance.choice([at for at, letter in enumerate(text) if letter != "-"])
    return text[:at] + ("1" if text[at] == "0" else "0") + text[at + 1 :]


def meaning(location, made):
    """What readers say. A change that gets past `verify` must leave this as it was."""
    receipts = [projections.receipt(location, run_id) for run_id in (made.first, made.run, made.last)]
    return receipts, projections.runs(location), projections.metrics(location).model_dump(exclude={"generated_at"})


def refused(location):
    try:
        return verify(location).verdict == "broken"
    except LedgerError:
        return True


def test_any_changed_cell_or_dropped_row_of_any_table_is_found(location):
    made, chance = scene.record(location), random.Random(3)
    projections.rebuild(location)
    before, caught = meaning(location, made), set()

    with scene.unguarded(location) as sql:
        for table in scene.tables(location):
            rows, columns = sql(f"SELECT * FROM {table}"), sql.columns
            insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"

            def replace(new, table=table, insert=insert):
                sql("BEGIN")
                sql(f"DELETE FROM {table}")
                try:
                    for row in new:
                        sql(insert, *row)
                except Exception:  # The database itself refuses this change.
                    sql("ROLLBACK")
                    return False
                return sql("COMMIT") == []

            for column in [*range(len(columns)), None] * (3 if rows else 0):
                at = chance.randrange(len(rows))
                row = [changed(value, chance) if index == column else value for index, value in enumerate(rows[at])]
                if replace(rows[:at] + [row] * (column is not None) + rows[at + 1 :]):
                    if refused(location):
                        caught.add(table)
                    else:
                        assert table == "tracking" or table.endswith("meta"), (table, rows[at], column)
                        assert meaning(location, made) == before
            replace(rows)

    assert caught >= {"stored_events", "contents", "lookups", "ledger_meta", "checkpoints", "leaf_marks"}
    assert found(location) == ("intact", None)


def test_any_changed_byte_of_the_file_is_refused_or_changes_nothing(sqlite_path):
    made, chance, path = scene.record(sqlite_path), random.Random(5), Path(sqlite_path)
    projections.rebuild(sqlite_path)
    before, data = meaning(sqlite_path, made), path.read_bytes()
    used = [at for at, byte in enumerate(data) if byte and scene.ANN.encode() * 2 not in data[at : at + 70]]
    outcomes = set()

    for at in chance.sample(used, 250):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :])
        outcomes.add(stopped := refused(sqlite_path))
        assert stopped or meaning(sqlite_path, made) == before, at

    assert True in outcomes


@pytest.mark.parametrize("value", ["x''", "'text'", "7", "x'5b5d'", "x'7b7d'", "CAST(x'ff' AS TEXT)"])
def test_garbage_in_any_column_gets_a_verdict(sqlite_path, value):
    scene.record(sqlite_path)
    data = Path(sqlite_path).read_bytes()
    columns = {
        "stored_events": ["originator_id", "originator_version", "topic", "state"],
        "contents": ["body"],
        "lookups": ["key", "position"],
    }
    cells = [f"{table} SET {name} = {value} WHERE position = 3" for table, names in columns.items() for name in names]
    cells += [
        f"{cell} = {value}" for cell in ("checkpoints SET note", "checkpoints SET signer", "leaf_marks SET marks")
    ]

    for cell in cells:
        Path(sqlite_path).write_bytes(data)
        scene.tamper(sqlite_path, f"UPDATE {cell}")
        assert verify(sqlite_path).verdict == "broken", cell


def test_it_is_right_while_others_append_seal_and_erase(location):
    scene.record(location)

    def work():
        with scene.opened(location) as ledger:
            for _ in range(15):
                ledger.erase(run_id=scene.grow(ledger, 5), reason="test")
                ledger.seal()
                projections.runs(ledger)

    worker = threading.Thread(target=work)
    worker.start()
    problems = []
    while worker.is_alive():
        problems += verify(location).problems

    assert problems == []
    assert verify(location).erased == 150


def test_a_url_in_place_of_a_file_is_a_store_and_its_password_is_not_shown(postgres_url, command):
    url = postgres_url.replace("@", ":hunter2@")

    code, _, message = command("verify", url)
    assert (code, "no ledger" in message, "hunter2" in message) == (1, True, False)

    scene.record(url)
    assert command("verify", url)[0] == 0
    assert command("verify", url, "--checkpoint", "absent")[0] == 2


@pytest.mark.parametrize(
    ("table", "extra", "words"),
    [
        ("contents", "SELECT 2, body FROM kept WHERE position = 3", "more than one row"),
        ("stored_events", "SELECT NULL, originator_id, 3, topic, state FROM kept WHERE position = 2", "no place"),
    ],
)
def test_a_row_that_the_primary_key_would_have_refused_is_found(location, table, extra, words):
    scene.record(location)
    with scene.unguarded(location) as sql:
        sql(f"ALTER TABLE {table} RENAME TO kept")
        sql(f"CREATE TABLE {table} AS SELECT * FROM kept WHERE position < 0")
        sql(f"INSERT INTO {table} {extra}")
        sql(f"INSERT INTO {table} SELECT * FROM kept")

    assert words in verify(location).problem


def test_swapped_events_and_swapped_content_are_found(location):
    scene.record(location)

    def swap(table):
        with scene.unguarded(location) as sql:
            for old, new in ((2, 0), (3, 2), (0, 3)):
                sql(f"UPDATE {table} SET position = ? WHERE position = ?", new, old)

    swap("contents")
    assert verify(location).problem == "its content does not match the digest in its envelope"
    swap("stored_events")
    assert verify(location).problem == "its envelope is not the one that was sealed"


def test_a_checkpoint_that_was_made_to_fit_a_changed_log_is_not_believed(location, move_home):
    made = scene.record(location)
    scene.cut(location, 8)
    for table in ("checkpoints", "leaf_marks"):
        scene.tamper(location, f"DELETE FROM {table}")
    move_home()
    with scene.opened(location) as ledger:
        forged = ledger.seal()
    note = forged.text.rpartition("—")[0] + "—" + made.checkpoint.text.rpartition("—")[2]
    scene.tamper(
        location, "UPDATE checkpoints SET signer = ?, note = ?", "+".join(made.key.split("+")[:2]), note.encode()
    )
    move_home()

    assert verify(location, keys=made.key).problem == "the store's checkpoint does not hold: its signature is not valid"


def test_a_store_that_was_rolled_back_whole_is_found_where_a_newer_checkpoint_is(sqlite_path, tmp_path, move_home):
    made = scene.record(sqlite_path)
    older = shutil.copy(sqlite_path, tmp_path / "older.db")
    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 1)
        newest = ledger.seal()

    os.replace(older, sqlite_path)

    assert found(sqlite_path) == ("broken", made.size + 1)
    move_home()
    assert found(sqlite_path, keys=made.key, checkpoints=newest) == ("broken", made.size + 1)
    assert "older copy" in verify(sqlite_path, keys=made.key).notes[0]


def test_another_of_this_machines_ledgers_does_not_pass_for_the_one_that_was_here(sqlite_path, tmp_path, command):
    scene.record(sqlite_path)
    scene.record(str(tmp_path / "other.db"))

    os.replace(tmp_path / "other.db", sqlite_path)
    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 1)

    assert command("seal", "--db", sqlite_path)[0] == 1
    assert "now holds another" in verify(sqlite_path).problem
    assert command("seal", "--adopt", "--db", sqlite_path)[0] == 0
    assert verify(sqlite_path)


@pytest.mark.parametrize("left", [None, b"", b"not a database" * 20])
def test_a_sealed_file_that_is_gone_or_overwritten_is_broken(sqlite_path, left, command, move_home):
    def verdict(*flags):
        code, report, _ = command("verify", "--db", sqlite_path, "--json", *flags)
        return code, report and report["verdict"]

    made = scene.record(sqlite_path)
    os.remove(sqlite_path)
    if left is not None:
        Path(sqlite_path).write_bytes(left)

    assert verdict() == (1, "broken")
    move_home()
    assert verdict("--key", made.key) == verdict("--checkpoint", made.checkpoint) == (1, "broken")
    assert verdict() == ((3, "empty") if left == b"" else (1, ""))


def test_a_sealed_schema_that_was_dropped_is_broken_however_its_url_is_spelled(postgres_url):
    scene.record(postgres_url)

    scene.tamper(postgres_url, f"DROP SCHEMA {postgres_url.partition('schema=')[2]} CASCADE")

    for url in (postgres_url, postgres_url.replace("postgres@", "") + "&user=postgres"):
        assert "though this machine sealed the ledger" in verify(url).problem


def test_the_report_is_what_the_command_prints_and_is_true_only_if_intact(sqlite_path, command, move_home):
    scene.record(sqlite_path)
    assert verify(sqlite_path)
    move_home()

    report = verify(sqlite_path)

    assert not report
    assert report.model_dump() == command("verify", "--db", sqlite_path, "--json")[1]
