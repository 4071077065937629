"""A session that hooks recorded, and then its log: each call counts once, and the log fills the gaps."""

import pytest

import projections
from ledger import Ledger, import_logs
from tests.importers.samples import calls, entry, events, result, save, use


class Session:
    """Plays to the hooks, and writes what Claude Code would."""

    def __init__(self, agent):
        self.agent, self.records = agent, []

    def say(self, text, hooked=True):
        self.records.append(entry("user", text, f"u{len(self.records)}", sessionId="s-1"))
        if hooked:
            self.agent.send("UserPromptSubmit", prompt=text)

    def run(self, command, output="", *, error=False, hooks=("PreToolUse", "PostToolUse")):
        call = self.agent.call(command)
        self.records.append(use(call["tool_use_id"], "Bash", call["tool_input"], sessionId="s-1"))
        answer = self.agent.send("PreToolUse", **call) if "PreToolUse" in hooks else None
        if answer and answer.out:
            output, error = f"PreToolUse:Bash hook error: {answer.denial}", True
        elif "PostToolUse" in hooks:
            self.agent.send("PostToolUse", **call, tool_response={"stdout": output})
        if output is not None:
            self.records.append(result(call["tool_use_id"], output, error, sessionId="s-1"))
        return answer

    def imported(self, **options):
        with Ledger(self.agent.db) as ledger:
            report = import_logs(ledger, save(self.agent.folder / "s-1.jsonl", self.records), **options)
        assert report.problems == 0
        assert projections.verify(self.agent.db).verdict != "broken"
        return report

    def rows(self):
        return [[(row.target, row.status) for row in receipt.tools] for receipt in self.agent.receipts()]


@pytest.fixture
def session(agent):
    return Session(agent)


def test_the_log_of_a_hooked_session_completes_it(session, agent, location):
    agent.db = location
    session.say("Tidy up")
    session.run("git status")
    session.run("rm -r src")
    session.run("git diff gone", "Exit code 128", error=True, hooks=["PreToolUse"])
    session.say("Do not delete anything", hooked=False)
    session.run("make", hooks=[])
    agent.send("SessionEnd")

    report = session.imported()

    assert (report.runs, report.calls, report.outcomes) == (0, 1, {"failed": 1, "succeeded": 1})
    told = [("git status", "succeeded"), ("rm -r src", "denied"), ("git diff gone", "failed"), ("make", "succeeded")]
    assert session.rows() == [told]
    with Ledger(agent.db) as ledger:
        goals = events(ledger, "cause.recorded")
        assert [goal.said("summary") for goal in goals] == ["Tidy up", "Do not delete anything"]
        assert calls(ledger)[-1].started.causes == (goals[1].originator_id,)
    assert (session.imported().events, session.imported(complete=True).events) == (0, 0)


@pytest.mark.parametrize("resumed", [False, True])
def test_the_retries_of_an_approved_call_are_not_calls_of_their_own(session, agent, resumed):
    session.say("Publish")
    asked = session.run("git push origin")
    session.run("git push origin")
    session.imported()
    assert session.rows() == [[("git push origin", "pending")]]
    agent.approve(asked)
    if resumed:
        agent.send("SessionEnd")
    session.run("git push origin", "Exit code 1", error=True, hooks=["PreToolUse"])

    report = session.imported(complete=True)

    assert (report.calls, report.corrections) == (0, 0)
    assert session.rows() == [[("git push origin", "cancelled")]] * resumed + [[("git push origin", "failed")]]


def test_a_session_that_is_still_going_is_left_open_and_its_next_call_is_left_to_the_hook(session, agent):
    session.say("Tidy up")
    session.records.append(entry("assistant", [{"type": "text", "text": "Done"}], "a", sessionId="s-1"))
    session.imported()
    session.run("git status", None, hooks=[])

    assert session.imported().calls == 0
    assert agent.receipts()[0].outcome.status == "running"


def test_a_session_that_was_imported_and_then_resumed_under_hooks_keeps_each_part_once(session, agent):
    session.say("Look", hooked=False)
    session.run("git diff a", hooks=[])
    session.imported()
    session.say("Look again")
    session.run("git diff b")
    session.run("git diff c", hooks=[])

    session.imported()

    assert session.rows() == [[("git diff a", "succeeded")], [("git diff b", "succeeded"), ("git diff c", "succeeded")]]


def test_a_call_that_an_import_had_before_the_hook_is_linked_to_the_hooks_record(session, agent):
    session.run("git diff a", None, hooks=[])
    session.imported()
    agent.send("PreToolUse", **(call := agent.call("git diff a", tool_use_id="t1")))
    agent.send("PostToolUse", **call, tool_response={"stdout": ""})

    assert session.imported().links == 1
    imported, hooked = (receipt.tools[0] for receipt in agent.receipts())
    assert imported.same_as == hooked.action_id
    assert projections.doubts(agent.db) == []


def test_a_hooks_outcome_is_corrected_only_on_request_and_never_to_nothing(session):
    session.run("git diff a", "Exit code 1", error=True)
    session.run("git diff b", "Permission to use Bash has been denied.", error=True)

    assert "--complete" in str(session.imported().remarks[0])
    assert session.rows() == [[("git diff a", "succeeded"), ("git diff b", "succeeded")]]
    assert session.imported(complete=True).corrections == 1
    assert session.rows() == [[("git diff a", "failed"), ("git diff b", "succeeded")]]


def test_a_call_that_was_turned_away_before_the_policy_is_left_as_it_is(session, agent):
    session.say("Tidy up")
    with Ledger(agent.db) as ledger:
        ledger.cancel(agent.receipts()[0].run_id)
    session.run("git diff a")

    assert session.imported(complete=True).calls == 0
    assert session.rows() == [[("git diff a", "cancelled")]]


def test_calls_inside_a_codex_script_that_left_no_item_are_found_by_their_target_or_their_order(agent):
    agent.vendor, records = "codex", [("session_meta", {"id": "s-1"})]
    for number, (command, literal) in enumerate([("rm a", "'rm a'"), ("rm b", "'rm ' + name")]):
        denial = agent.send("PreToolUse", **agent.call(command)).denial
        said = [
            "Script failed\nWall time 1 seconds\nOutput:\n",
            f"Script error:\nCommand blocked by PreToolUse hook: {denial}",
        ]
        script = {"name": "exec", "input": f"text(await tools.exec_command({{cmd: {literal}}}))"}
        output = {"output": [{"type": "input_text", "text": text} for text in said]}
        for kind, more in (("custom_tool_call", script), ("custom_tool_call_output", output)):
            records.append(("response_item", {"type": kind, "call_id": f"c{number}", **more}))
    log = save(agent.folder / "rollout.jsonl", [{"type": kind, "payload": payload} for kind, payload in records])

    with Ledger(agent.db) as ledger:
        assert import_logs(ledger, log).calls == 0
    assert agent.rows() == [("denied", "denied", "none")] * 2


@pytest.mark.parametrize("erased", [0, 1])
def test_the_log_puts_back_nothing_of_an_erased_part_of_a_session(session, agent, erased):
    for part in range(2):
        session.say(f"Unheard in part{part}", hooked=False)
        session.say(f"Look at part{part}")
        session.run(f"git diff part{part}", f"the text of part{part}", hooks=["PreToolUse"])
        session.run(f"make part{part}", hooks=[])
        agent.send("SessionEnd")
    with Ledger(agent.db) as ledger:
        ledger.erase(run_id=agent.receipts()[erased].run_id, reason="asked")

    assert session.imported(complete=True).calls == 2

    with Ledger(agent.db) as ledger:
        assert [event.type for event in ledger._store.read(content=True) if f"part{erased}" in str(event.content)] == []
        assert len(events(ledger, "cause.recorded")) == 4
    assert session.imported(complete=True).events == 0
