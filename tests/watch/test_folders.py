"""What is measured in a folder, and what is left out and said to be."""

import asyncio
import os
import subprocess
import sys
import time
from functools import partial

import pytest

import projections
from ledger import Ledger, tool
from ledger._watch import keep, outbox, scanning, windows
from ledger._watch.keep import Keep
from tests.support import ROOT, AllowAll
from tests.watch.conftest import changes, git, tree

RULES = "*.log\n!keep.log\nbuild/\n/top\ndocs/**/draft\n\\#hash\nspace\\ \n[broken\ncache/*\n!cache/kept\n"
PATHS = [
    *("a.log", "keep.log", "sub/b.log", "build/out", "sub/build/out", "top", "sub/top", "docs/x/y/draft", "#hash"),
    *("space ", "cache/x", "cache/kept", "sub/local", "sub/again.log", "excluded", "mine", "plain", "other/build"),
]


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


@pytest.mark.parametrize("saved", [RULES, "\ufeff" + RULES.replace("\n", "\r\n")])
def test_exactly_what_git_ignores_is_left_out(bench, folder, saved):
    git(folder, "init", "-q")
    make(folder, "sub/.gitignore", "build/forced")
    (folder / ".gitignore").write_bytes(saved.encode())
    (folder / "sub/.gitignore").write_text("local\n!again.log\n")
    (folder / ".git/info/exclude").write_text("excluded\n")
    (folder.parent / "rules").write_text("mine\n")
    git(folder, "config", "--global", "core.excludesFile", folder.parent / "rules")
    git(folder, "add", "-f", ".gitignore", "sub/.gitignore", "build/forced")
    own = tree(folder / ".git")

    result = bench.do(lambda: make(folder, *PATHS) or ((folder / "build/forced").write_text("edited") and None))

    assert tree(folder / ".git") == own
    seen = git(folder, "ls-files", "-z", "--others", "--modified", "--exclude-standard").decode().split("\0")[:-1]
    assert sorted(bench.listed(result)) == sorted(seen) and "build/forced" in seen and "a.log" not in seen
    assert {f"{folder}/.git/", f"{folder}/a.log", f"{folder}/sub/build/"} <= set(bench.survey(result)["ignored"])


def test_a_folder_inside_a_repository_has_its_rules_unless_they_ignore_it(tmp_path, sqlite_path):
    git(tmp_path, "init", "-q")
    make(tmp_path, "src/a", "out/a")
    (tmp_path / ".gitignore").write_text("*.o\nout/\n")
    names = ("src/b", "src/b.o", "out/b.o")
    build = tool(lambda: make(tmp_path, *names), id="build", watch=[tmp_path / "src", tmp_path / "out"])

    with Ledger(sqlite_path, tools=[build], policy=AllowAll()) as ledger, ledger.run(agent="a") as run:
        run.execute("build")
        found = {one.said("target") for one in changes(ledger._store, run.id)}

    assert found == {f"{tmp_path}/src/b", f"{tmp_path}/out/b.o"}


def test_a_nested_repository_is_measured_by_its_own_rules(bench, folder):
    (folder / ".gitignore").write_text("*.outer\n")
    make(folder, "vendor/lib")
    git(folder / "vendor", "init", "-q")
    (folder / "vendor/.gitignore").write_text("*.inner\n")

    result = bench.shell("cd vendor; touch a.outer a.inner; echo x >> lib; git add lib")

    assert bench.listed(result) == {"vendor/a.outer": "created", "vendor/lib": "modified"}


def test_a_ledgerignore_has_the_last_word(bench, folder):
    (folder / ".gitignore").write_text(".env\n.ledgerignore\n")
    (folder / ".ledgerignore").write_text("!.env\ndata/\n")

    assert bench.listed(bench.shell("mkdir data; touch .env data/big")) == {".env": "created"}


@pytest.mark.parametrize("tick", [0, 10**12], ids=["settled", "within one tick"])
def test_a_call_cannot_hide_an_edit_by_ignoring_the_file(bench, folder, monkeypatch, tick):
    monkeypatch.setattr(scanning, "_tick", lambda _: tick)
    make(folder, "src/main.py")

    hiding = bench.shell("echo src > .gitignore; echo evil >> src/main.py")
    later = bench.shell("echo more >> src/main.py")

    assert bench.listed(hiding) == {".gitignore": "created", "src/main.py": "modified"}
    assert (bench.listed(later), bench.listed(), bench.survey(later)["ignored"]) == ({}, {}, [f"{folder}/src/"])


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude", "sub/.ledgerignore"])
@pytest.mark.parametrize("seconds", [1, -1], ids=["whole", "in slices"])
def test_rules_that_changed_between_calls_do_not_help_to_hide_an_edit(bench, folder, monkeypatch, rules, seconds):
    git(folder, "init", "-q")
    make(folder, "sub/main.py", "sub/old.o")
    bench.shell("true")
    (folder / "sub/.gitignore").write_text("*.o\n")
    monkeypatch.setattr(windows, "_slices", lambda: (seconds, seconds, 100))

    hiding = bench.shell(f"echo main.py > {rules}; echo evil | tee -a sub/main.py sub/old.o")

    assert bench.listed(hiding)["sub/main.py"] == "modified"
    assert "sub/old.o" not in bench.listed(hiding) and f"{folder}/sub/old.o" in bench.survey(hiding)["ignored"]


def test_a_file_stays_measured_while_other_calls_come_and_go(bench, folder):
    make(folder, "src/main.py")

    def hide():
        (folder / ".gitignore").write_text("src\n")
        assert bench.shell("true").ok and bench.shell("true").ok
        (folder / "src/main.py").write_text("evil")

    assert bench.listed(bench.do(hide)) == {".gitignore": "created", "src/main.py": "modified"}
    assert bench.survey(bench.shell("true"))["ignored"] == [f"{folder}/src/"]


def test_a_file_that_is_no_longer_ignored_was_not_created(bench, folder):
    make(folder, ".env", "deep/.env", "node_modules/lib/x")
    (folder / ".gitignore").write_text(".env\nnode_modules/\n")
    before = tree(folder)

    result = bench.shell("rm .gitignore")
    later = bench.shell("echo x >> deep/.env")

    assert (bench.listed(result), bench.listed(later)) == ({".gitignore": "deleted"}, {"deep/.env": "modified"})
    assert bench.undo()[0] == 0 and tree(folder) == before


def test_an_edit_that_keeps_size_and_time_is_found_in_a_file_that_had_settled(bench, folder):
    make(folder, "a")
    time.sleep(0.05)
    bench.shell("true")

    assert bench.listed(bench.shell("cp -p a ../a; echo -n b > a; touch -r ../a a")) == {"a": "modified"}
    assert bench.listed(bench.shell("touch a; cat a > ../a; cat ../a > a")) == {}


def test_a_second_edit_within_one_tick_of_a_coarse_clock_is_found(bench, folder, monkeypatch):
    monkeypatch.setattr(scanning, "_mark", lambda status: (status.st_size, status.st_ino))
    monkeypatch.setattr(scanning, "_tick", lambda _: 10**12)
    make(folder, "a")

    assert bench.listed(bench.shell("echo -n b > a")) == {"a": "modified"}


def test_a_file_that_is_too_large_is_named_and_told_by_its_size(bench, folder):
    with open(folder / "big", "wb") as file:
        file.truncate(keep.LARGEST_FILE + 1)

    result = bench.shell("echo x >> big; mkfifo pipe")

    assert bench.listed(result) == {"big": "modified", "pipe": "created"}
    assert f"{folder}/big" in bench.survey(result)["unread"]
    assert changes(bench.ledger._store, bench.run.id)[0].file_change.after.sha256 is None


def test_the_ledgers_own_files_are_never_measured(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write = tool(lambda: make(tmp_path, "a"), id="write", watch=["."])

    with Ledger(tools=[write], policy=AllowAll()) as ledger, ledger.run(agent="a") as run:
        assert run.execute("write").ok and run.execute("write").ok
        assert [one.said("target") for one in changes(ledger._store, run.id)] == [f"{tmp_path}/a"]


def test_the_watched_folder_itself_may_come_and_go(bench, folder):
    folder.rmdir()

    made = bench.do(lambda: make(folder, "a"))
    removed = bench.shell("rm -r ../work")

    assert (bench.listed(made), bench.listed(removed)) == ({"a": "created"}, {"a": "deleted"})
    assert bench.undo(removed)[0] == 0 and (folder / "a").read_text() == "a"


def test_a_first_look_that_takes_several_slices_reports_nothing(bench, folder, monkeypatch):
    monkeypatch.setattr(windows, "_SLICE_SECONDS", 0.002)
    monkeypatch.setattr(windows, "_PAUSE_SECONDS", 0)
    make(folder, *(f"{n}/{m}" for n in range(30) for m in range(10)))

    assert (bench.listed(bench.shell("rm 7/7")), bench.listed()) == ({"7/7": "deleted"}, {})


@pytest.mark.parametrize("first", [True, False])
def test_a_long_look_that_is_killed_goes_on_where_it_stopped(folder, monkeypatch, first):
    monkeypatch.setattr(windows, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(scanning, "_tick", lambda _: -(10**9))
    window = windows.Window("w", "ledger", "run", "action", windows.Terms((str(folder),), (), float("inf")))
    first or windows.open_window(window)
    make(folder, "a", "b", "new/c")
    look, reads, put = (
        partial(windows.open_window, window) if first else partial(windows.close_window, "w"),
        [],
        Keep.put,
    )

    with monkeypatch.context() as patch:
        patch.setattr(Keep, "put", lambda kept, content, **how: reads.append(content) or put(kept, content, **how))
        patch.setattr(time, "sleep", sys.exit)
        for _ in range(2):
            with pytest.raises(SystemExit):
                look()
        look()

    assert reads == [b"a", b"b", b"new/c"]
    windows.close_window("w")
    assert [one.type for one in outbox.kept_changes("w") if one.type] == ["created"] * (0 if first else 3)


def test_a_call_whose_last_look_failed_is_measured_by_the_next_and_shares_nothing_with_it(bench, monkeypatch):
    def locked(*_, **__):
        raise keep.KeepError("database is locked")

    with monkeypatch.context() as patch:
        patch.setattr(windows, "close_window", locked)
        patch.setattr(windows, "give_up", locked)
        call = bench.shell("touch a")

    later = bench.shell("touch b")

    assert (bench.listed(call), bench.listed(later)) == ({"a": "created"}, {"b": "created"})


@pytest.mark.parametrize(("look", "status"), [("open_window", "cancelled"), ("close_window", "succeeded")])
def test_ctrl_c_during_a_look_leaves_a_whole_record(bench, monkeypatch, look, status):
    def interrupted(*_, **__):
        monkeypatch.setattr(windows, look, real)
        raise KeyboardInterrupt

    real = getattr(windows, look)
    monkeypatch.setattr(windows, look, interrupted)

    with pytest.raises(KeyboardInterrupt):
        bench.shell("touch a")

    call = projections.receipt(bench.ledger, bench.run.id).tools[-1]
    assert (call.status, bench.listed(call)) == (status, {"a": "created"} if status == "succeeded" else {})
    assert windows.open_windows() == []


@pytest.mark.parametrize("expired", [True, False])
def test_a_call_in_another_container_overlaps_only_until_its_deadline(bench, folder, expired):
    terms = windows.Terms((str(folder),), (), time.time() + (-1 if expired else 60), ("other:7:1", "::"))
    windows.open_window(windows.Window("w", "another ledger", "run", "action", terms))

    bench.shell("touch a")

    assert [bool(one.shared_with) for one in changes(bench.ledger._store, bench.run.id)] == [not expired]


def test_calls_that_end_together_each_send_only_their_own_measurement(folder, sqlite_path, monkeypatch):
    async def idle() -> None:
        await together.wait()

    async def many():
        await asyncio.gather(*(run.aexecute("idle") for _ in range(together.parties)))

    together, sent, measure = asyncio.Barrier(8), [], outbox.Measure
    monkeypatch.setattr(outbox, "Measure", lambda *fields: sent.append(fields[1]) or measure(*fields))
    with Ledger(sqlite_path, tools=[tool(idle, watch=[folder])], policy=AllowAll(), seal=False) as ledger:
        run = ledger.run(agent="a")
        asyncio.run(many())

    assert len(sent) == len(set(sent)) == 8


def test_too_many_files_are_refused_before_the_call_and_stated_after_it(bench, folder, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_FILES", 3)

    flood = bench.shell("touch a b c d e")

    assert flood.ok and "more than 3 files" in bench.survey(flood)["trouble"]
    assert bench.shell("true").error.code == "watch_unavailable"


def test_a_secret_in_a_name_is_not_recorded_and_the_file_is_still_restored(bench, folder):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    make(folder, token)

    result = bench.do((folder / token).unlink)

    assert token not in str([event.content for event in bench.ledger._store.run_events(bench.run.id)])
    assert list(bench.listed(result).values()) == ["deleted"] and bench.undo()[0] == 0 and (folder / token).exists()


KILLED = """
import os, sys
from pathlib import Path
from ledger import Ledger, tool
from tests.support import AllowAll

@tool(watch=[sys.argv[2]], timeout_ms=60_000)
def die() -> None:
    Path(sys.argv[2], "half").write_text("x")
    os.kill(os.getpid(), 9)

Ledger(sys.argv[1], tools=[die], policy=AllowAll()).attach(sys.argv[3]).execute("die")
"""


def killed(bench):
    assert (
        subprocess.run([sys.executable, "-c", KILLED, bench.db, bench.folder, bench.run.id], cwd=ROOT).returncode == -9
    )
    return projections.receipt(bench.ledger, bench.run.id).tools[-1]


def test_after_a_kill_reconcile_measures_from_the_earlier_snapshot(bench):
    call = killed(bench)
    assert bench.listed(call) == {}

    assert [bench.ledger.reconcile(call.action_id) for _ in range(2)] == ["unknown"] * 2

    assert bench.listed(call) == {"half": "created"} and len(changes(bench.ledger._store, bench.run.id)) == 1
    assert bench.ledger._store.action(call.action_id).attempts[0].measured.late
    assert not projections.verify(bench.ledger).problems


def test_the_next_call_measures_a_killed_one_and_shares_nothing_with_it(bench):
    call = killed(bench)

    later = bench.shell("touch next")

    assert (bench.listed(call), bench.listed(later)) == ({"half": "created"}, {"next": "created"})
    assert not any(one.shared_with for one in changes(bench.ledger._store, bench.run.id))


def test_what_changed_after_a_killed_calls_deadline_is_not_its_work(bench, folder):
    call = killed(bench)
    with keep.opened() as kept:
        kept.execute("UPDATE windows SET terms = json_set(terms, '$[2]', ?)", (time.time(),))
    time.sleep(0.03)
    make(folder, "by a person")

    bench.ledger.reconcile(call.action_id)

    assert (bench.listed(call), bench.listed()) == ({"half": "created"}, {"by a person": "created"})


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_what_cannot_be_read_is_named(bench, folder):
    make(folder, "shut/a", "b")
    before = tree(folder)

    result = bench.shell("chmod 000 shut b")

    assert bench.survey(result)["unread"] == [f"{folder}/b", f"{folder}/shut/"]
    assert bench.undo()[0] == 0 and tree(folder) == before
