import json

import pytest

import projections
from ledger import import_logs
from tests.exports.scene import TOOLS, Careful, command
from tests.importers.samples import result, save, use


@pytest.fixture
def ledger(open_ledger):
    return open_ledger(*TOOLS, policy=Careful())


@pytest.fixture
def gate(capsys, location):
    def gate(*flags):
        done = command(capsys, "assert", "last", "--db", location, "--json", *flags)
        return done.code, [finding["rule"] for finding in json.loads(done.out)["findings"]]

    return gate


def test_each_fault_of_a_child_fails_the_parent_unless_it_is_allowed(ledger, gate):
    with ledger.run(agent="a") as run, ledger.run(agent="b", parent=run) as child:
        child.execute("remove", {"path": "/etc/x"})
        doubt = child.execute("refund", {"order": "o", "amount": -1})
        child.check("tests", "skipped")

    assert gate() == (1, ["denials", "unknown_effects", "skipped_checks"])
    assert gate("--allow-denials", "--allow-unknown-effects") == (1, ["skipped_checks"])
    ledger.resolve(doubt.action_id, effect="none", by="lead")
    assert gate("--allow-denials", "--allow-skipped-checks") == (0, [])


def test_writes_must_stay_inside_the_given_targets(ledger):
    with ledger.run(agent="a") as run:
        run.execute("read", {"path": "elsewhere"})
        for path in ("src/a.py", "src/../b.py"):
            run.execute("write", {"path": path})
        for line in ("git status", "git status && rm x", "rm /x/../../src/a"):
            run.execute("shell", {"command": line})
        run.state_change("deployed", "production")

    found = projections.conduct(ledger, run.id, writes=["src/*", "git *"])

    assert [finding.message for finding in found.findings] == [
        "write wrote to src/../b.py",
        "shell ran git status && rm x",
        "shell ran rm /x/../../src/a",
        "the run wrote to production",
    ]


def test_a_run_that_is_not_over_or_is_erased_proves_nothing(ledger, gate):
    with ledger.run(agent="a") as run:
        run.execute("write", {"path": "src/a"})
        assert gate() == (3, [])
    assert gate("--writes", "src/*") == (0, [])

    ledger.erase(run_id=run.id, reason="asked")

    assert (gate("--writes", "src/*"), gate()) == ((3, []), (0, []))


@pytest.mark.parametrize(("path", "faults"), [("src/a", []), ("/etc/a", ["Write"]), (None, ["Agent"])])
def test_a_launch_is_judged_by_its_sub_agents_calls_where_they_are_known(ledger, tmp_path, path, faults):
    inside = {"isSidechain": True, "agentId": "a"}
    child = [use("2", "Write", {"file_path": path}, **inside), result("2", "ok", **inside)] if path else []
    done = result("1", "ok", toolUseResult={"status": "completed", "agentId": "a"})
    import_logs(ledger, save(tmp_path / "log", [use("1", "Agent", {"prompt": ""}), *child, done]))

    found = projections.conduct(ledger, "last", writes=["src/*"])

    assert [finding.message.split()[0] for finding in found.findings] == faults
