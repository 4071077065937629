import gzip
import io
import json
import random
import tempfile
from contextlib import closing
from hashlib import sha256

import pytest

from ledger import LedgerError
from ledger._domain.lookups import children_key
from ledger._proof.checkpoint import sign_checkpoint
from ledger._proof.errors import InconsistentHistoryError
from ledger._proof.notes import SigningKey
from ledger._proof.sealer import Sealer
from ledger._store import Store
from projections import verify_bundle
from projections._bundle import layout, write_bundle
from tests.proof import outside_verifier, scene
from tests.proof.scene import ANN


def bundle(location, access="write", **selection):
    with closing(Store(location, access)) as store:
        Sealer(store).seal_for_bundle()
        write_bundle(store, file := io.BytesIO(), **selection)
    return file.getvalue()


def check(data, made):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return verify_bundle(file.name, keys=made.key)


def signed_again(records, made):
    """The bundle that the key's holder could make of these lines."""
    body, events = b"".join(map(layout.line, records)), sum("position" in record for record in records)
    text = layout.manifest_text(made.checkpoint.origin, events, sha256(body).digest())
    return body + layout.line({"manifest": str(made.home.signing_key().sign(text))})


def proven(data, made):
    """The envelopes, once both verifiers have accepted them."""
    envelopes, report = outside_verifier.verify(data, made.key), check(data, made)
    assert (report.verdict, report.events) == ("intact", len(envelopes))
    return envelopes


def receipts(data):
    return [record["receipt"] for record in map(json.loads, data.splitlines()) if "receipt" in record]


def test_a_run_from_the_middle_verifies_with_only_the_key(location, tmp_path, command, move_home):
    made, path = scene.record(location), tmp_path / "run.bundle"
    with closing(Store(location, "read")) as store:
        own = len(store.run_events(made.run) + store.run_events(made.child))

    assert command("export", "--db", location, "--format", "bundle", "--run", made.run, "-o", path)[0] == 0

    data = path.read_bytes()
    assert [envelope.get("run_id") in (made.run, made.child) for envelope in proven(data, made)] == [False] + [
        True
    ] * own
    assert [(r["run_id"], r["children"][0]["run_id"]) for r in receipts(data)] == [(made.run, made.child)]
    assert not any(text in data for text in (b"first-agent", b"first-text", b"last-agent", b"last-text"))
    assert command("verify", path)[0] == 0
    move_home()
    assert command("verify", path, "--key", made.key)[0] == 0
    assert command("verify", path, "--json")[1]["verdict"] == "unanchored"
    assert command("verify", path, "--key", SigningKey(made.checkpoint.origin).verifier)[0] == 1


def test_without_content_there_is_no_text_and_no_receipt(sqlite_path):
    made = scene.record(sqlite_path)

    data = bundle(sqlite_path, run_id=made.run, content=False)

    assert proven(data, made) == proven(bundle(sqlite_path, run_id=made.run), made)
    assert (ANN.encode() in data, b"salt" in data, receipts(data)) == (False, False, [])


def test_a_time_range_holds_its_events_and_the_receipts_of_whole_runs(location):
    made = scene.record(location)
    log = proven(whole := bundle(location), made)
    since = next(event["timestamp"] for event in log if event.get("run_id") == made.child)
    until = log[-2]["timestamp"]

    data = bundle(location, since=since, until=until)

    held = proven(data, made)
    assert [event for event in log if since <= event["timestamp"] < until and event not in held] == []
    assert {event.get("run_id") for event in held} == {None, made.run, made.child, made.last}
    assert [event for event in held if event.get("tool_id") == "pay" or event["type"] == "cause.recorded"] == []
    assert [receipt["run_id"] for receipt in receipts(data)] == [made.child, made.last]
    assert [receipt["run_id"] for receipt in receipts(whole)] == [made.first, made.run, made.last]
    with pytest.raises(LedgerError, match="nothing to prove"):
        bundle(location, until=log[0]["timestamp"])


def test_erased_content_comes_with_its_erasure_even_from_outside_the_range(sqlite_path):
    made = scene.record(sqlite_path)
    until = proven(bundle(sqlite_path), made)[-1]["timestamp"]
    with scene.opened(sqlite_path) as ledger:
        done = ledger.erase(subject=ANN, reason="asked")

    for data in (bundle(sqlite_path, until=until), bundle(sqlite_path, run_id=made.run)):
        assert [event["type"] for event in proven(data, made)].count("erasure.recorded") == 2
        assert (check(data, made).erased, ANN.encode() in data) == (done.contents, False)


def test_a_reader_can_export_what_is_not_sealed_yet(location):
    made = scene.record(location)
    with scene.opened(location, seal=False) as ledger:
        run_id = scene.grow(ledger, 1)

    assert len(proven(bundle(location, "read", run_id=run_id), made)) == 9


@pytest.mark.slow
def test_more_than_ten_thousand_events_all_come_out(sqlite_path):
    made = scene.record(sqlite_path)
    with scene.opened(sqlite_path, seal=False) as ledger:
        run_id = scene.grow(ledger, 1675)

    report = check(bundle(sqlite_path, run_id=run_id, content=False), made)

    assert (report.verdict, report.events) == ("intact", 10_053)


def test_without_the_key_it_refuses_and_leaves_the_file_alone(sqlite_path, tmp_path, move_home, command):
    made, path = scene.record(sqlite_path), tmp_path / "out"
    path.write_text("before")
    home = move_home()

    code, _, message = command("export", "--db", sqlite_path, "--format", "bundle", "--run", made.run, "-o", path)

    assert (code, "signing key" in message) == (1, True)
    assert (path.read_text(), list(home.iterdir())) == ("before", [])


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_changed_store_is_not_signed_into_a_bundle(sqlite_path, access):
    made = scene.record(sqlite_path)
    scene.tamper(sqlite_path, "UPDATE contents SET body = ? WHERE position = 3", b'{"salt":""}')
    with pytest.raises(InconsistentHistoryError, match="position 3"):
        bundle(sqlite_path, access, run_id=made.first)

    scene.backdate(sqlite_path, 3)
    with pytest.raises(InconsistentHistoryError):
        bundle(sqlite_path, access, run_id=made.last)


def test_any_changed_byte_or_line_is_refused(location):
    made, chance = scene.record(location), random.Random(7)
    data = bundle(location, run_id=made.first)
    lines = data.splitlines(keepends=True)
    # A higher version is refused by name, which another test shows.
    places = [
        *chance.sample(range(data.index(b"checkpoint"), len(data)), 300),
        *range(len(data) - len(lines[-1]), len(data)),
    ]
    changes = [data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :] for at in places]
    changes += [data[:at] for at in places[:50]] + [b"", data[:-1], data + b"\n", data + data, b"[" * 100_000]
    for at in range(len(lines)):
        changes += [b"".join(lines[:at] + kept + lines[at + 1 :]) for kept in ([], [lines[at]] * 2, [b"{}\n"])]

    assert {check(change, made).verdict for change in changes} == {"broken"}


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda event: event.pop("content"), "no erasure"),
        (lambda event: event.update(content="{}"), "digest"),
        (lambda event: event.update(envelope=event["envelope"].replace("note", "nope")), "inclusion proof"),
    ],
)
def test_a_fresh_manifest_cannot_vouch_for_what_the_checkpoint_does_not(sqlite_path, edit, words):
    made = scene.record(sqlite_path)
    *records, _ = map(json.loads, bundle(sqlite_path, run_id=made.first).splitlines())
    edit(records[2])

    data = signed_again(records, made)

    (problem,) = check(data, made).problems
    assert (problem.position, words in problem.problem) == (records[2]["position"], True)
    with pytest.raises(ValueError, match="does not verify"):
        outside_verifier.verify(data, made.key)


@pytest.mark.parametrize("change", ["hide a call", "hide the child", "adopt a stranger"])
def test_changed_lookups_cannot_choose_what_gets_signed(location, change):
    made = scene.record(location)
    with closing(Store(location, "read")) as store:
        stranger = store.run(made.last).started.position
    hidden = {"hide a call": made.waiting, "hide the child": children_key(made.run)}
    if change in hidden:
        scene.tamper(location, "DELETE FROM lookups WHERE key = ?", hidden[change])
    else:
        scene.tamper(location, "INSERT INTO lookups VALUES (?, ?)", children_key(made.run), stranger)

    with pytest.raises(InconsistentHistoryError, match="not filed under its own run"):
        bundle(location, run_id=made.run)


def test_a_bundle_is_compared_with_a_checkpoint_of_its_size(sqlite_path, tmp_path, command):
    made, path = scene.record(sqlite_path), tmp_path / "run.bundle"
    path.write_bytes(bundle(sqlite_path, run_id=made.run))
    rival, older = (sign_checkpoint(made.home.signing_key(), size, bytes(32)) for size in (made.size, 1))
    unsigned = sign_checkpoint(SigningKey(made.checkpoint.origin), made.size, made.checkpoint.root)

    codes = [command("verify", path, "--checkpoint", given)[0] for given in (made.checkpoint, rival, unsigned, older)]

    assert codes == [0, 1, 1, 2]


def test_progress_follows_the_events(sqlite_path):
    made, positions = scene.record(sqlite_path), []

    bundle(sqlite_path, progress=positions.append)

    assert positions == list(range(1, made.size + 1))


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM lookups WHERE position = 3", "UPDATE stored_events SET topic = 'other' WHERE position = 1"],
)
def test_changed_lookups_or_columns_cannot_choose_the_receipts_of_a_time_range(location, statement):
    scene.record(location)
    scene.tamper(location, statement)

    with pytest.raises(InconsistentHistoryError, match=r"at position [13], .*(lookups|column topic)"):
        bundle(location)


def test_a_dropped_event_is_found_by_the_manifest(sqlite_path):
    made = scene.record(sqlite_path)
    lines = bundle(sqlite_path, run_id=made.first).splitlines(keepends=True)

    report = check(b"".join(lines[:4] + lines[5:]), made)

    assert "one was dropped, added or changed" in report.problem


def test_a_manifest_from_another_key_is_refused(sqlite_path, monkeypatch):
    made = scene.record(sqlite_path)
    *records, _ = map(json.loads, bundle(sqlite_path, run_id=made.first).splitlines())
    monkeypatch.setattr(made.home, "signing_key", lambda: SigningKey(made.checkpoint.origin))

    report = check(signed_again(records[:4] + records[5:], made), made)

    assert "the manifest does not hold: no trusted key signed it" in report.problem


def test_a_later_release_may_add_members_and_lines_but_a_newer_version_is_refused_by_name(sqlite_path):
    made = scene.record(sqlite_path)
    header, *records, _ = map(json.loads, bundle(sqlite_path, run_id=made.first).splitlines())
    wider = [record | {"more": 1} for record in (header, *records)]

    assert len(proven(signed_again([*wider, {"timestamp": "…"}], made), made)) == 9
    assert "stands apart" in check(signed_again([*wider, wider[-2]], made), made).problem
    with pytest.raises(LedgerError, match="bundle of version 2, and this release reads version 1; upgrade"):
        check(signed_again([header | {"version": 2}, *records], made), made)


@pytest.mark.parametrize(
    ("convert", "words"),
    [
        (lambda data: data.replace(b"\n", b"\r\n"), "line ends were changed"),
        (lambda data: data.decode().encode("utf-8-sig"), "byte order mark"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (lambda data: data[:-1], "last line feed is missing"),
        (lambda data: data + b"\n", "added after the manifest"),
        (gzip.compress, "compressed"),
    ],
)
def test_a_file_that_was_converted_on_its_way_is_refused_with_the_cause(sqlite_path, convert, words):
    made = scene.record(sqlite_path)

    report = check(convert(bundle(sqlite_path, run_id=made.first)), made)

    assert (report.verdict, words in report.problem) == ("broken", True)


def test_a_bundle_in_the_place_of_its_store_does_not_pass_for_it(sqlite_path, command):
    scene.record(sqlite_path)
    data = bundle(sqlite_path)

    with open(sqlite_path, "wb") as file:
        file.write(data)

    assert command("verify", "--db", sqlite_path, "--json")[1]["verdict"] == "broken"
