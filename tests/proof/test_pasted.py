"""Keys and checkpoints, as they arrive after a mail, a chat or another system's shell."""

import json
import textwrap

import pytest

from ledger import ConfigurationError
from ledger._proof.notes import SigningKey
from ledger._proof.pasted import read_checkpoints, read_keys
from projections import verify
from tests.proof import scene

JOURNEYS = {
    "notepad": lambda text: text.strip().replace("\n", "\r\n").encode("utf-8-sig"),
    "ansi": lambda text: text.encode("cp1252"),
    "ascii": lambda text: text.encode("ascii", "replace"),
    "powershell": lambda text: text.encode().decode("cp437").replace("\n", "\r\n").encode("utf-16"),
    "retyped": lambda text: text.replace("—", "--").encode(),
    "echoed": lambda text: " ".join(text.split()).encode(),
    "wrapped": lambda text: textwrap.fill(text, 72, break_long_words=False, break_on_hyphens=False).encode(),
    "quoted": lambda text: textwrap.indent(text, "> ", lambda line: True).encode(),
    "fenced": lambda text: f"# production\n```text\n{text}```\n".encode(),
    "appended": lambda text: (text + text).encode(),
}


@pytest.fixture
def made(sqlite_path, move_home):
    made = scene.record(sqlite_path)
    move_home()
    return made


@pytest.mark.parametrize("journey", JOURNEYS)
def test_they_survive_the_journey(made, tmp_path, journey):
    (tmp_path / "key").write_bytes(JOURNEYS[journey](f"{made.key}\n"))
    (tmp_path / "checkpoint").write_bytes(JOURNEYS[journey](made.checkpoint.text))

    assert set(map(str, read_keys(tmp_path / "key"))) == {made.key}
    assert read_checkpoints(tmp_path / "checkpoint") == [made.checkpoint]


def test_what_the_commands_print_as_json_is_taken_too(sqlite_path, command):
    made = scene.record(sqlite_path)
    key, checkpoint = (command(name, "--db", sqlite_path, "--json")[1] for name in ("key", "checkpoint"))

    assert list(map(str, read_keys(json.dumps(key, indent=2)))) == [made.key]
    assert (
        read_checkpoints(json.dumps(checkpoint))
        == read_checkpoints(f"{json.dumps(checkpoint)}\n" * 2)
        == [made.checkpoint]
    )


def test_every_checkpoint_of_a_file_counts(sqlite_path, move_home):
    made = scene.record(sqlite_path)
    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 1)
        newest = ledger.seal().text
    move_home()

    assert verify(sqlite_path, checkpoints=made.checkpoint.text + newest).unsealed == 0
    assert verify(sqlite_path, checkpoints=made.checkpoint.text + newest[:70]).verdict == "broken"


def test_a_checkpoint_without_its_signature_is_broken(made, sqlite_path, command):
    code, out, _ = command("verify", "--db", sqlite_path, "--checkpoint", made.checkpoint.text.partition("—")[0])

    assert (code, out) == (1, "broken: the given checkpoint does not hold: it has no signature\n")


def test_an_empty_file_is_not_taken_for_no_checkpoint(made, sqlite_path, tmp_path):
    (tmp_path / "empty").touch()

    report = verify(sqlite_path, keys=made.key, checkpoints=tmp_path / "empty")

    assert report.problem == "the given checkpoint does not hold: it is empty"


def test_a_file_named_like_the_key_does_not_stand_in_for_it(made, sqlite_path, tmp_path, monkeypatch):
    trusted = str(SigningKey(made.checkpoint.origin, bytes(32)).verifier)
    monkeypatch.chdir(tmp_path)
    (tmp_path / trusted).parent.mkdir(parents=True)
    (tmp_path / trusted).write_text(made.key)

    assert verify(sqlite_path, keys=trusted).verdict == "broken"


def test_what_is_no_key_is_refused_and_never_shown(made, sqlite_path, tmp_path):
    secret = (made.home.folder / "signing.key").read_text()
    (tmp_path / "empty").touch()

    for wrong in (secret, secret[-30:-1], "", made.key[:-2], tmp_path, tmp_path / "empty", [None], made.key.encode()):
        with pytest.raises(ConfigurationError) as refusal:
            verify(sqlite_path, keys=wrong)
        assert secret.strip()[-20:] not in str(refusal.value)
