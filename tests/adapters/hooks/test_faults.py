import subprocess
import sys
from functools import partial

import pytest

from tests.adapters.store_faults import refusing_writes
from tests.support import connect


def run_after(setup, agent, **call):
    program = f"import sys; {setup}; from ledger._cli import main; main()"
    command = [sys.executable, "-c", program, "hook", agent.vendor, "--db", agent.db, *agent.flags]
    given = agent.payload("PreToolUse", **agent.call(**call))
    return subprocess.run(command, input=given, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("cause", ["--polcy", "policy.toml", "folder does not exist", "session_id", "not JSON"])
@pytest.mark.parametrize(
    ("event", "flags", "code"),
    [("PreToolUse", [], 2), ("PreToolUse", ["--observe"], 1), ("PostToolUse", [], 1), ("Stop", [], 1)],
)
def test_a_fault_blocks_only_a_call_that_is_being_enforced(agent, policy, cause, event, flags, code):
    agent.flags += flags
    text = agent.payload(event, **agent.call())
    if cause == "--polcy":
        agent.flags.append(cause)
    elif cause == "policy.toml":
        policy.write_text("[[rule")
    elif cause == "folder does not exist":
        agent.db = str(agent.folder / "gone" / "ledger.db")
    else:
        text = text[:-9] if cause == "not JSON" else text.replace("session_id", "other")

    answer = agent.raw(text.encode())

    assert (answer.code, answer.out) == (code, "") and cause in answer.err


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b"\xff\xfe", b"[" * 100_000], ids=range(5))
def test_what_is_no_payload_blocks(agent, data):
    assert agent.raw(data).code == 2


def test_no_policy_is_no_authority(agent):
    agent.flags = []

    answer = agent.send("PreToolUse", **agent.call())

    assert answer.code == 2 and "--policy" in answer.err


def test_a_policy_that_breaks_during_a_call_loses_no_outcome(agent, policy):
    call = agent.call()
    agent.send("PreToolUse", **call)
    policy.unlink()

    assert agent.send("PostToolUse", **call, tool_response={"stdout": ""}).code == 1
    assert agent.rows() == [("allowed", "succeeded", "applied")]


def test_a_broken_dependency_blocks(agent):
    done = run_after("sys.modules['pydantic'] = None", agent)

    assert done.returncode == 2 and "pydantic" in done.stderr and "Traceback" not in done.stderr


def test_a_hook_imports_only_the_standard_library_before_it_can_handle_errors():
    program = "import sys; known = set(sys.modules); import ledger._cli, ledger.adapters._hooks.entry; "
    program += "print(*{name.partition('.')[0] for name in sys.modules.keys() - known} - sys.stdlib_module_names)"

    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["ledger"]


def test_a_locked_store_blocks_before_the_agent_gives_up(agent):
    agent.send("UserPromptSubmit", prompt="Work")
    with connect(agent.db) as rival:
        rival.execute("BEGIN IMMEDIATE")
        done = run_after("from ledger.adapters._hooks import entry; entry.PATIENCE_SECONDS = 1", agent)

    assert done.returncode == 2 and "locked" in done.stderr


def test_a_store_that_takes_no_events_blocks_the_call_and_guesses_no_outcome(agent):
    first = agent.call()
    agent.send("PreToolUse", **first)

    with refusing_writes(agent.db):
        blocked, lost = run_after("pass", agent), agent.send("PostToolUse", **first, tool_response={"stdout": ""})

    assert (blocked.returncode, lost.code) == (2, 1) and "could not be checked and recorded" in blocked.stderr
    assert agent.rows() == [("allowed", "unknown", "unknown")]


def test_a_condition_that_fails_denies(agent, policy):
    policy.write_text('[[rule]]\nid = "short"\ndecision = "allow"\ntools = ["*"]\nwhen = "input.timeout < 5"\n')

    assert "denied" in agent.send("PreToolUse", **agent.call()).denial


def test_a_condition_that_holds_up_the_interpreter_cannot_outlast_the_agents_timeout(agent, policy):
    endless = "input.n.all(a, input.n.all(b, input.n.all(c, input.n.all(d, a + b + c + d >= 0))))"
    policy.write_text(f'[[rule]]\nid = "slow"\ndecision = "allow"\ntools = ["*"]\nwhen = "{endless}"\n')
    agent.send("UserPromptSubmit", prompt="Work")
    setup = "from ledger.adapters._hooks import before, entry, events; import cel; entry.PATIENCE_SECONDS = 2"

    done = run_after(setup, agent, tool_input={"n": list(range(500))})

    assert done.returncode in (1, 2) and done.stderr  # The installed line blocks on either.
    assert agent.rows() == []


def test_a_call_under_globs_needs_nothing_heavy(agent, policy):
    policy.write_text('[[rule]]\nid = "all"\ndecision = "allow"\ntools = ["*"]\n')
    heavy = ["typer", "rich", "cel", "cryptography", "tree_sitter", "jsonschema", "projections", "psutil"]
    heavy += ["ledger._proof", "difflib", "lazy_loader"]
    agent.send("UserPromptSubmit", prompt="Work")
    agent.call = partial(agent.call, tool_name="Write", tool_input={"file_path": "a"})  # A command is parsed.

    done = run_after(f"sys.modules.update(dict.fromkeys({heavy}))", agent)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
