import json
import threading
from base64 import b64decode

import pytest

import projections
from ledger import ConfigurationError, LedgerError, ProofError
from ledger import _clock as clock
from tests.proof import outside_verifier, scene
from tests.proof.authority import Authority
from tests.proof.test_bundles import bundle, signed_again
from tests.support import eventually
from tests.support.serving import InThread


@pytest.fixture
def authority(tmp_path):
    with Authority(tmp_path / "authority") as running:
        yield running


def stamp_twice(location, authority):
    made = scene.record(location)
    with scene.opened(location) as ledger:
        ledger.seal(timestamp=authority.url)
        made.later = scene.grow(ledger, 1)
        made.second = ledger._store.head()
        ledger.seal(timestamp=authority.url)
    return made


def test_verify_says_by_when_each_stretch_existed(location, authority, command, tmp_path):
    before, made = clock.now()[:19], scene.record(location)

    assert [command("seal", "--db", location, "--timestamp", authority.url)[0] for _ in range(2)] == [0, 0]
    with scene.opened(location) as ledger:
        scene.grow(ledger, 1)
        second = ledger.seal(timestamp=authority.url).size - 1

    report = projections.verify(location, timestamp_ca=authority.ca)
    assert (report.verdict, report.unsealed, authority.asked) == ("intact", 0, 2)
    assert [(one.events, one.authority) for one in report.timestamps] == [(made.size, "CN=Clock"), (second, "CN=Clock")]
    assert all(before <= one.time <= clock.now() for one in report.timestamps)
    code, shown, _ = command("verify", "--db", location, "--timestamp-ca", authority.ca)
    assert code == 0 and f"Positions {made.size + 1} to {second} existed by" in shown
    assert "were not checked" in command("verify", "--db", location)[1]
    with Authority(tmp_path / "other") as other:
        assert command("verify", "--db", location, "--timestamp-ca", other.ca)[0] == 3


def test_a_bundle_keeps_the_timestamps_of_its_events_and_openssl_accepts_them(sqlite_path, authority, tmp_path):
    made, path = stamp_twice(sqlite_path, authority), tmp_path / "run.bundle"

    for run_id, sizes in ((made.run, [made.size]), (made.later, [made.size, made.second])):
        path.write_bytes(data := bundle(sqlite_path, run_id=run_id, content=False))

        report = projections.verify_bundle(path, keys=made.key, timestamp_ca=authority.ca)
        assert (report.verdict, [one.events for one in report.timestamps]) == ("intact", sizes)
        *_, (text, token) = outside_verifier.timestamps(data)
        (authority.folder / "text").write_text(text)
        (authority.folder / "token").write_bytes(token)
        assert b"OK" in authority.openssl("ts -verify -data text -in token -CAfile ca.pem")


def test_whoever_holds_the_key_cannot_backdate_a_rewrite(sqlite_path, authority, tmp_path, move_home, command):
    made, path = stamp_twice(sqlite_path, authority), tmp_path / "run.bundle"
    (genuine,) = (
        line for line in map(json.loads, bundle(sqlite_path, run_id=made.run).splitlines()) if "stamped" in line
    )
    scene.backdate(sqlite_path, 3)
    for table in ("checkpoints", "leaf_marks"):
        scene.tamper(sqlite_path, f"DELETE FROM {table}")
    for name in ("checkpoint", "frontier"):
        (made.home.folder / name).unlink(missing_ok=True)
    assert command("seal", "--db", sqlite_path)[0] == 0

    assert "root of a timestamp" in projections.verify(sqlite_path, keys=made.key).problem
    *lines, _ = map(json.loads, bundle(sqlite_path, run_id=made.first).splitlines())
    header, rest = lines[0], [line for line in lines if "stamped" not in line]
    _, size, root = header["checkpoint"].split("\n")[:3]
    moved = {"stamped": int(size), "root": root, "token": genuine["token"], "proof": []}
    verdicts = []
    for forged in (lines, [*rest, moved], rest):
        path.write_bytes(signed_again(forged, made))
        verdicts.append(projections.verify_bundle(path, keys=made.key, timestamp_ca=authority.ca).verdict)
    assert verdicts == ["broken", "broken", "unanchored"]
    with pytest.raises(ProofError, match="no timestamp"):
        projections.Bundle(path, keys=made.key, timestamp_ca=authority.ca)


@pytest.mark.parametrize(
    ("answer", "words"), [(b"", "status 503"), (b"<html>", "not an RFC 3161 response"), (None, "another request")]
)
def test_a_bad_answer_is_never_recorded_and_the_log_is_sealed_all_the_same(sqlite_path, authority, answer, words):
    stamp_twice(sqlite_path, authority)
    *_, last = projections.events(sqlite_path, types="timestamp.*")
    authority.answer = lambda query: b64decode(last.said("token")) if answer is None else answer

    with scene.opened(sqlite_path, seal=False) as ledger:
        scene.grow(ledger, 1)
        with pytest.raises(LedgerError, match=words):
            ledger.seal(timestamp=authority.url)

    report = projections.verify(sqlite_path, timestamp_ca=authority.ca)
    assert (report.verdict, report.unsealed, len(report.timestamps)) == ("intact", 0, 2)


def test_a_server_stamps_on_a_schedule_and_a_silent_authority_delays_no_call(sqlite_path, authority):
    answer, released = authority.answer, threading.Event()
    authority.answer = lambda query: released.wait(9) and answer(query)
    with InThread(sqlite_path, scene.AskToPay()) as server:
        agent = server.ledger("support", tools=[scene.note])
        server.service.keep_timestamping(authority.url, 0.05)
        eventually(lambda: authority.asked)

        assert agent.run(agent="support").execute("note", {"text": "x"}).ok
        assert (authority.asked, list(projections.events(sqlite_path, types="timestamp.*"))) == (1, [])

        released.set()
        auditor = server.ledger("ann", "auditor")
        eventually(lambda: len(projections.verify(auditor, timestamp_ca=authority.ca).timestamps) > 1)


def test_a_certificate_is_read_as_people_save_it_and_anything_else_is_refused(sqlite_path, authority, tmp_path):
    stamp_twice(sqlite_path, authority)
    text, path = authority.ca.read_text(), tmp_path / "ca"
    der = authority.openssl("x509 -in ca.pem -outform der")

    for saved in (der, text.replace("\n", "\r\n").encode(), f"Root\n{text}".encode("utf-8-sig")):
        path.write_bytes(saved)
        assert len(projections.verify(sqlite_path, timestamp_ca=path).timestamps) == 2
    for wrong in (authority.folder / "ca.key", tmp_path / "absent"):
        with pytest.raises(ConfigurationError, match="authority's"):
            projections.verify(sqlite_path, timestamp_ca=wrong)


def test_a_timestamp_vouches_only_for_the_events_of_a_bundle_that_it_covers(sqlite_path, authority, command, tmp_path):
    made, path = stamp_twice(sqlite_path, authority), tmp_path / "b"
    with scene.opened(sqlite_path) as ledger:
        newest = scene.grow(ledger, 1)
    path.write_bytes(whole := bundle(sqlite_path))
    reading = ("runs", "--db", path, "--key", made.key, "--timestamp-ca", authority.ca)
    assert f"after position {made.second}, which no timestamp covers" in command(*reading)[2]

    old = [line for line in map(json.loads, whole.splitlines()) if "stamped" in line]
    *lines, _ = map(json.loads, bundle(sqlite_path, run_id=newest).splitlines())
    path.write_bytes(signed_again(lines + old, made))

    assert projections.verify_bundle(path, keys=made.key, timestamp_ca=authority.ca).verdict == "unanchored"
    assert command(*reading)[:2] == (1, "")
