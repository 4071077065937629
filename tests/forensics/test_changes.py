"""`ledger changes`, held to what git and patch make of it."""

import json
import os
import random
import shutil
import subprocess
import time

import pytest
from jsonschema import Draft202012Validator

import projections
from ledger import Redaction
from ledger._content.redaction import Redactor
from ledger._watch import keep
from projections._changes import hunks
from projections._changes.hiding import without_secrets
from projections._changes.listing import measured_changes
from tests.forensics.watched import Project
from tests.projections.schemas import published
from tests.support import AllowAll
from tests.support.serving import InThread

GIT, PATCH = ["git", "apply"], ["patch", "-p1", "--binary", "--no-backup-if-mismatch"]
KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEAx7Zq3LmN8vTkR2pYw5HcJ9dFgB4sUaE6oXiK1nVbQ0tWyCzM\n" * 9
KEY += "-----END RSA PRIVATE KEY-----\n"


def tree(folder):
    return {
        path.relative_to(folder): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def apply(program, patch, folder):
    done = subprocess.run(program, input=patch.encode(), cwd=folder, capture_output=True)
    assert done.returncode == 0, (done.stdout, done.stderr, patch)


def files(found):
    return {file.path: file for group in found.groups for file in group.files}


@pytest.mark.parametrize("program", [GIT, PATCH], ids=["git", "patch"])
@pytest.mark.parametrize("flags", [[], ["--net"]], ids=["calls", "net"])
def test_the_output_is_a_patch_that_repeats_the_run(project, tmp_path, program, flags):
    project.write({"old name": "moved\n", "empty": "", "run.sh": "true\n", "dos": "a\r\nb\r\n", "becomes-link": "x\n"})
    (project.folder / "link").symlink_to("README")
    copy = shutil.copytree(project.folder, tmp_path / "copy", symlinks=True)
    odd = {'q"uo\\te\t\n.txt': "-- a\n++ b\n", "é ü.txt": "\ttab\u00a0\u200d\n", os.fsdecode(b"\xff.txt"): "x\n"}
    project.ran(
        "sed -i 's/line 3/three/; /line 17/d' src/a.py; mv 'old name' src/new; rm empty; chmod +x run.sh",
        {**odd, "README": "no end", "dos": "a\r\nc\r\n", "new/empty": ""},
        "ln -sf src/a.py link; rm becomes-link; ln -s dos becomes-link; echo more >> src/a.py",
    )

    code, out, err = project.command("changes", *flags)
    apply(program, out, copy)

    assert (code, err) == (0, "")
    assert tree(copy) == tree(project.folder)
    assert 'rename from "old name"' in out


def test_a_run_with_no_changes_says_why(project):
    idle, harmless = (project.text("changes", project.ran(*steps).id) for steps in ([], ["true"]))

    assert "no call ran that could change a watched folder" in idle and "`ledger runs`" in idle
    assert "left the watched files as they were" in harmless and "`ledger runs`" not in harmless


def test_the_net_leaves_out_what_came_back_and_keeps_nobodys_changes_apart(project, tmp_path):
    copy = shutil.copytree(project.folder, tmp_path / "copy")
    with project.ledger.run(agent="coder") as run:
        project.do(run, {"README": "Changed\n", "notes": "one\n"})
        project.write({"notes": "one\ntwo\n", "theirs": "x\n"})
        project.do(run, {"README": "Read me\n", "notes": "one\ntwo\nthree\n"})

    net, between = projections.changes(project.ledger, run, net=True).groups
    apply(GIT, out := project.text("changes", "--net"), copy)

    assert [(file.path, file.type, file.mixed) for file in net.files] == [("notes", "created", True)]
    assert (between.kind, [file.path for file in between.files]) == ("between_calls", ["notes", "theirs"])
    assert "something else changed it in between" in out and "Between calls, by no call" in out
    assert not (copy / "theirs").exists()
    assert [group.kind for group in projections.changes(project.db, run).groups] == ["call", "between_calls", "call"]


def test_a_change_of_overlapping_calls_is_in_the_patch_once(project, tmp_path):
    copy = shutil.copytree(project.folder, tmp_path / "copy")
    _, outer, inner = project.overlapped()

    apply(GIT, out := project.text("changes"), copy)

    assert tree(copy) == tree(project.folder)
    assert all(f"shared with overlapping call {one[-8:]}" in out for one in (outer, inner))


def test_an_action_is_shown_alone_and_a_run_with_its_children(project):
    with project.ledger.run(agent="coder") as run:
        first = project.do(run, {"one": "1\n"})
        with project.ledger.run(agent="helper", parent=run) as child:
            project.do(child, {"two": "2\n"})

    assert list(files(projections.changes(project.ledger, run))) == ["one", "two"]
    assert list(files(projections.changes(project.ledger, first))) == ["one"]
    assert "created   one  +1\n  1 file, +1 -0" in project.text("changes", first.action_id[-8:], "--stat")
    assert "no run or action" in project.command("changes", "fffffffff")[2]
    Draft202012Validator(published("changes")).validate(json.loads(project.text("changes", "--json")))


def test_secrets_stay_out_and_recorded_text_stays_text(project):
    project.write({"key.pem": KEY, ".env": "HOST=internal-one\n", "prod.env": "A=plainword\n"})
    project.ran(
        {
            "key.pem": KEY.replace("x7Zq", "y8Ar", 5),
            ".env": "HOST=internal-two\n",
            "prod.env": "A=plainword\nexport B='first\nsecondline='\n# OLD=thirdword\nC3bWFkZQ==\nEMPTY=\n",
            "conf.py": 'password = "Xk9madeUp77"\n',
            "\x1b[2J": "\x1b]0;title\x07\rover\n",
        }
    )

    _, out, err = project.command("changes")
    found = files(projections.changes(project.db, "last"))

    shown = out + project.text("changes", "--json") + project.text("changes", "--stat")
    secrets = ("MIIE", "internal-", "plainword", "first", "secondline", "thirdword", "C3bW", "madeUp")
    assert [text for text in (*secrets, "\x1b", "\x07", "\r") if text in shown] == []
    assert found["key.pem"].notes == found[".env"].notes == ["only secrets differ"]
    assert "+export B=[REDACTED]\n+# OLD=[REDACTED]\n+[REDACTED]\n+EMPTY=\n" in found["prod.env"].diff
    assert not any(file.exact for file in found.values()) and err.endswith(": 5\n")


def test_a_ledger_hides_what_its_own_redaction_names(tmp_path, capsys):
    project = Project(tmp_path, capsys, redaction=Redaction(patterns=[r"\d{16}"]))
    with project.ledger:
        run = project.ran({"card": "4000111122223333\n"})

        assert files(projections.changes(project.ledger, run))["card"].diff.endswith("+[REDACTED]\n")


def test_what_cannot_be_shown_is_named_and_the_rest_still_applies(project, tmp_path, monkeypatch):
    copy = shutil.copytree(project.folder, tmp_path / "copy")
    project.ran({"a.bin": b"\0\1", "README": "New\n"}, f"truncate -s {keep.LARGEST_FILE + 1} big; chmod 600 src/a.py")

    apply(GIT, out := project.text("changes"), copy)
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "another machine"))

    assert (copy / "README").read_text() == "New\n"
    assert "Binary files /dev/null and b/a.bin differ" in out and "big: created; its content was not kept" in out
    assert "→ 600" in out
    assert "README: modified; its content is not on this machine" in project.text("changes")


def test_an_erased_run_shows_no_content_and_an_unwatched_one_gets_a_hint(project):
    run = project.ran({"README": "Personal\n"})
    project.ledger.erase(run_id=run.id, reason="asked")
    project.ran()

    code, out, err = project.command("changes")

    assert (code, err, len(out.splitlines()), "watch=" in out) == (0, "", 2, True)
    assert "[erased]: modified; the record of it is erased" in project.text("changes", run.id)


def test_a_server_gives_the_list_and_never_the_contents(tmp_path, capsys, monkeypatch):
    with InThread(str(tmp_path / "ledger.db"), AllowAll()) as server:
        project = Project(tmp_path, capsys, opener=lambda tools: server.ledger("coder", tools=tools))
        project.ran({"README": "Only here\n"})
        project.db = server.url
        monkeypatch.setenv("LEDGER_TOKEN", server.token("ana", "auditor"))

        listed = measured_changes(server.url, "last")

        assert "+Only here" in project.text("changes")
        assert list(files(listed)) == ["README"] and "Only here" not in listed.model_dump_json()


def test_random_edits_give_hunks_that_apply_however_small_the_window(tmp_path, monkeypatch):
    chance, patch, expected = random.Random(1), "", {}
    for number in range(150):
        monkeypatch.setattr(hunks, "_WINDOW", chance.choice([2, 7, 4000]))
        kinds = chance.choice([2, 10, 1000])
        old = [f"{chance.randrange(kinds)}\n" for _ in range(chance.randrange(60))]
        new = list(old)
        for _ in range(chance.randrange(1, 5)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(20)] = [f"{chance.randrange(kinds)}\n" for _ in range(chance.randrange(20))]
        before, after = ("".join(lines)[: chance.choice([None, None, -1])] for lines in (old, new))
        (tmp_path / f"f{number}").write_text(before)
        expected[f"f{number}"] = after
        if lines := hunks.hunks(before, after):
            patch += f"diff --git a/f{number} b/f{number}\n--- a/f{number}\n+++ b/f{number}\n{''.join(lines)}"

    apply(GIT, patch, tmp_path)

    assert {name: (tmp_path / name).read_text() for name in expected} == expected


@pytest.mark.parametrize("kinds", [3, 10**9])
def test_a_large_file_takes_no_quadratic_time_and_still_gets_a_short_diff(kinds):
    chance = random.Random(2)
    old = [f"{chance.randrange(kinds)}\n" for _ in range(60_000)]
    new = [line for number, line in enumerate(old) if number % 1000]

    began = time.process_time()
    lines = hunks.hunks("".join(old), "".join(new))

    assert time.process_time() - began < 5
    assert sum(line[0] in "+-" for line in lines) == 60


@pytest.mark.parametrize("name", [".env~", "#.env#", "prod.env.bak", "env.local", "master.key", "a.token", ".pypirc"])
def test_a_file_that_holds_only_secrets_shows_no_value_and_nor_does_its_copy(name):
    assert without_secrets("A=plain\nplain\n", f"sub/{name}", Redactor()) == "A=[REDACTED]\n[REDACTED]\n"
