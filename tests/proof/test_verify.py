import random
import threading
from pathlib import Path

import pytest

import projections
from ledger import Ledger, LedgerError
from ledger import _clock as clock
from ledger._domain.invocation import ToolRequested, ToolStarted, ToolSucceeded
from ledger._proof import lifecycle
from ledger._proof.notes import SigningKey
from projections._verify import verify
from tests.proof import scene


def found(location, **trust):
    report = verify(location, **trust).as_json()
    return report["verdict"], report["position"]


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
    assert "8 newer not sealed yet" in command("verify", "--db", location)[1]

    home = move_home()

    assert verdict() == (3, "unanchored", made.size + 8)
    assert verdict("--key", made.key) == verdict("--checkpoint", made.checkpoint) == (0, "intact", 8)
    assert verdict("--key", SigningKey(made.key.name).verifier)[:2] == (1, "broken")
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

    report = verify(location).as_json()
    assert (report["verdict"], report["position"]) == ("broken", position)
    assert words in report["problem"]


def test_a_changed_envelope_is_located_on_another_machine_too(location, move_home):
    made = scene.record(location)
    scene.backdate(location, 17)
    move_home()

    assert found(location, keys=[made.key]) == ("broken", 17)
    scene.tamper(location, "DELETE FROM leaf_marks")
    assert found(location, keys=[made.key]) == ("broken", 1)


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
        position = ledger._store.append(events)

    report = verify(sqlite_path).as_json()
    assert report["position"] == position
    assert words in report["problem"]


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


def test_keys_and_checkpoints_survive_an_editor(sqlite_path, tmp_path, command, move_home):
    made = scene.record(sqlite_path)
    secret = (made.home.folder / "signing.key").read_text()
    move_home()
    flags = ["verify", "--db", sqlite_path, "--key", tmp_path / "key", "--checkpoint", tmp_path / "checkpoint"]

    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "key").write_text(f" {made.key}\n\n", encoding, newline="\r\n")
        (tmp_path / "checkpoint").write_text(str(made.checkpoint).strip(), encoding, newline="\r\n")
        assert command(*flags)[0] == 0

    (tmp_path / "checkpoint").write_text(made.checkpoint.note.text)
    assert command(*flags)[:2] == (1, "broken: the given checkpoint does not hold: it has no signature\n")
    for wrong in (secret, "nonsense", "", str(made.key)[:-2]):
        code, _, message = command("verify", "--db", sqlite_path, "--key", wrong)
        assert code == 2
        assert secret.strip()[-20:] not in message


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

    assert words in verify(location).as_json()["problem"]
