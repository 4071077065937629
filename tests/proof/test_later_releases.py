"""What a later release wrote still verifies and can be erased, or is refused by name."""

import orjson
import pytest

from ledger import IllegalTransitionError, LedgerError
from ledger import _clock as clock
from ledger._domain.erasure import custody_id
from ledger._domain.event import Event
from ledger._domain.invocation import ToolRequested, ToolStarted
from ledger._proof.checkpoint import parse_checkpoint
from ledger._proof.notes import Note, SigningKey, to_base64
from projections import verify, verify_bundle
from tests.proof import scene
from tests.proof.scene import ANN


class Shaped(Event):
    effect: dict


def append(location, *events):
    with scene.opened(location) as ledger:
        ledger._store.append(events)


def later(kind=Event, **fields):
    return kind(**{"originator_id": clock.new_id(), "timestamp": clock.now(), **fields})


def test_unknown_events_verify_in_a_store_and_in_a_bundle(location, tmp_path, command):
    made, path = scene.record(location), tmp_path / "run.bundle"
    call = {"originator_id": clock.new_id(), "run_id": made.run, "action_id": made.waiting, "tool_id": "pay"}
    append(
        location,
        later(type="ledger.noted"),
        later(Shaped, type="budget.spent", run_id=made.run, effect={"cents": 5}, content={"who": ANN}),
        later(type="run.finished", v=2, originator_id=made.last, originator_version=3, run_id=made.last),
        later(ToolRequested, **call),
        later(type="tool.delegated", originator_version=2, **call),
        later(ToolStarted, originator_version=3, **call),
    )

    report = verify(location)

    assert (report.verdict, report.sealed) == ("intact", made.size + 6)
    assert report.notes == ["A later release wrote 4 of the events. They are checked, but readers pass over them."]
    for selection in ([], ["--run", made.run]):
        assert command("export", "--db", location, "--format", "bundle", "-o", path, *selection)[0] == 0
        assert (verify_bundle(path).verdict, b"budget.spent" in path.read_bytes()) == ("intact", True)


def test_the_content_of_an_unknown_event_is_proven_and_is_erased_with_its_run(location):
    made = scene.record(location)
    append(location, later(type="budget.spent", run_id=made.run, content={"who": ANN}))
    (row,) = scene.tamper(location, "SELECT * FROM contents WHERE position > ?", made.size)
    scene.tamper(location, "UPDATE contents SET body = ? WHERE position = ?", orjson.dumps({"salt": ""}), row[0])
    assert verify(location).position == row[0]

    with scene.opened(location) as ledger:
        ledger.erase(subject=ANN, reason="asked")

    assert scene.tamper(location, "SELECT * FROM contents WHERE position = ?", row[0]) == []
    assert verify(location).verdict == "intact"
    scene.tamper(location, "INSERT INTO contents VALUES (?, ?)", *row)
    assert "put back" in verify(location).problem


def test_a_hold_that_cannot_be_read_still_blocks_erasure(sqlite_path):
    made = scene.record(sqlite_path)
    append(sqlite_path, later(type="hold.placed", v=2, originator_id=custody_id(made.run), run_id=made.run))

    with scene.opened(sqlite_path) as ledger:
        for step in (lambda: ledger.erase(run_id=made.child, reason="asked"), lambda: ledger.hold(made.run)):
            with pytest.raises(IllegalTransitionError, match="a later release held or erased"):
                step()

    assert (verify(sqlite_path).verdict, verify(sqlite_path).erased) == ("intact", 0)


def test_a_checkpoint_may_gain_lines_and_witnesses(sqlite_path, move_home):
    made = scene.record(sqlite_path)
    text = made.checkpoint.text.partition("\n\n")[0] + "\nan extension\n"
    note = Note(text, made.home.signing_key().sign(text).signatures + SigningKey("witness").sign(text).signatures)
    scene.tamper(sqlite_path, "UPDATE checkpoints SET note = ?", str(note).encode())
    move_home()

    assert verify(sqlite_path, keys=made.key, checkpoints=parse_checkpoint(str(note).encode())).verdict == "intact"


def test_a_newer_store_home_or_key_gets_no_verdict(sqlite_path, ledger_home):
    made = scene.record(sqlite_path)

    with pytest.raises(LedgerError, match="key of type 6, and this release knows only Ed25519"):
        verify(sqlite_path, keys=f"{made.checkpoint.origin}+00000000+{to_base64(bytes([6] * 99))}")
    (ledger_home / "format").write_text("2\n")
    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 1)
        for step in (ledger.seal, lambda: verify(ledger)):
            with pytest.raises(LedgerError, match="LEDGER_HOME of format 2, and this release reads format 1"):
                step()
    scene.tamper(sqlite_path, "UPDATE ledger_meta SET value = '2' WHERE name = 'format'")
    with pytest.raises(LedgerError, match="ledger of format 2, and this release reads format 1"):
        verify(sqlite_path)
