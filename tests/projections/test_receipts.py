import io
import json
import sys
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
from freezegun import freeze_time

import projections
from ledger import ToolContext, ToolError, import_logs, tool
from ledger import _clock as clock
from ledger._domain.findings import ChangeRecorded
from ledger._domain.times import shifted
from ledger.adapters._hooks import entry
from projections._history import fold as history
from projections._receipt import build as receipts
from tests.projections.conftest import X, look
from tests.projections.schemas import published
from tests.support import AskAlways

SCHEMA = published("receipt")


def receipt(ledger, run="last"):
    """Every receipt of these tests must fit the published schema."""
    found = projections.receipt(ledger, run)
    jsonschema.validate(found.model_dump(mode="json"), SCHEMA)
    return found


def words(view):
    return " ".join(str(view).split())


def needs(found):
    recovery = found.outcome.recovery
    return recovery.safe_to_resume, [(item.action_id, item.needs) for item in recovery.settle_first]


def test_a_clean_run_says_what_it_read_changed_checked_and_was_refused(ledger):
    with ledger.run(agent="coder", agent_version="2", task="Tidy", scope={"repo": "app"}) as run:
        results = [run.execute(name, {"path": name}, tool_call_id="c1") for name in ("look", "save", "wipe")]
        run.check("lint", "passed")
        run.check("e2e", "skipped", detail={"browser": None})

    found = receipt(ledger)

    assert [(c.name, c.action_class, c.decision, c.status, c.effect, c.error_code) for c in found.tools] == [
        ("look", "read", "allowed", "succeeded", "none", None),
        ("save", "write", "allowed", "succeeded", "applied", None),
        ("wipe", "delete", "denied", "denied", "none", "authorization_denied"),
    ]
    assert [(c.action_id, c.invocation_id) for c in found.tools] == [(r.action_id, r.invocation_id) for r in results]
    assert all(call.policy_decision_id and call.tool_call_id == "c1" for call in found.tools)
    assert [(change.type, change.target) for change in found.state_changes] == [("write", "save")]
    assert (found.surfaces, found.task.scope, found.notice) == (["files"], {"repo": "app"}, None)
    assert (found.outcome.status, found.outcome.recovery, found.outcome.achieved) == ("completed", None, None)
    assert "3 · 1 only read · 1 changed state · 1 blocked" in words(found)
    assert '○ skipped e2e · {"browser": null}' in words(found)
    assert "| denied | denied | no change | `wipe` | `wipe` | `rule no-wiping" in found.markdown()


def test_a_call_refused_before_any_policy_has_a_row_with_no_decision(ledger):
    with ledger.run(agent="a") as run:
        run.execute("absent", X)
        run.execute("save", {})

    found = receipt(ledger)

    assert [(c.decision, c.error_code, c.attempts) for c in found.tools] == [
        (None, "tool_not_registered", []),
        (None, "input_invalid", []),
    ]
    assert found.state_changes == []


def test_state_changes_hold_what_may_have_happened_and_never_a_denied_call(ledger):
    with ledger.run(agent="a") as run:
        denied = run.execute("wipe", X)
        for name in ("pay", "crash", "garble", "stall"):
            run.execute(name, X)
        run.state_change("deployed", "staging")
    claim = {"run_id": run.id, "action_id": denied.action_id, "change_type": "wiped"}
    ledger._store.append([ChangeRecorded(originator_id=clock.new_id(), timestamp=clock.now(), **claim)])

    changes = [(change.tool, change.type, change.effect) for change in receipt(ledger).state_changes]

    assert changes == [("crash", "write", "unknown"), ("garble", "write", "applied"), (None, "deployed", "applied")]


def test_what_a_tool_reports_stands_for_its_call(open_ledger):
    @tool(target="path")
    def build(path: str, context: ToolContext) -> None:
        """Build."""
        context.state_change("file_created", "out.bin")
        context.artifact("binary", uri="out.bin")

    ledger = open_ledger(build)
    with ledger.run(agent="a") as run:
        run.execute("build", X)

    found = receipt(ledger)

    assert [(change.type, change.target) for change in found.state_changes] == [("file_created", "out.bin")]
    assert [artifact.artifact_id for artifact in found.artifacts] == [found.tools[0].artifact_id]


def test_an_approval_goes_from_unsafe_to_resumable_to_clean(ledger):
    with ledger.run(agent="a") as run:
        waiting = run.execute("pay", X).action_id
    asked = receipt(ledger)
    ledger.approve(waiting, by="finance")
    approved = receipt(ledger)
    ledger.resume(waiting)
    done = receipt(ledger)

    assert (asked.outcome.status, needs(asked)) == ("pending", (False, [(waiting, "approve")]))
    assert f"ledger approve {waiting[-8:]}" in words(asked)
    assert needs(approved) == (True, [(waiting, "resume")])
    assert [(c.decision, c.approved_by, c.status) for c in done.tools] == [("escalated", "finance", "succeeded")]
    assert (done.outcome.status, done.outcome.recovery) == ("completed", None)
    assert "approved by finance" in words(done)


def test_a_rejection_names_who_and_changes_nothing(ledger):
    with ledger.run(agent="a") as run:
        ledger.reject(run.execute("pay", X).action_id, by="finance", reason="too much")

    found = receipt(ledger)

    assert [(c.status, c.reason, c.rejected_by) for c in found.tools] == [("denied", "rejected", "finance")]
    assert (found.state_changes, found.outcome.recovery) == ([], None)


def test_a_request_expires_in_every_view_with_nothing_recorded(open_ledger):
    ledger = open_ledger(look, policy=AskAlways())
    with ledger.run(agent="a") as run:
        run.execute("look", X)
    assert projections.metrics(ledger).tools.pending == 1

    with freeze_time(datetime.now(UTC) + timedelta(days=2)):
        found, counts, listed = receipt(ledger), projections.metrics(ledger), projections.runs(ledger)
        result = projections.chain(ledger, run.id).nodes[-1]

    assert [(call.status, call.reason) for call in found.tools] == [("denied", "approval_expired")]
    assert (counts.tools.pending, counts.tools.denied, counts.actions.failed) == (0, 1, 1)
    assert found.outcome.status == listed[0].status == "completed"
    assert (result.status, result.failure_layer) == ("denied", "authorization")


def test_a_call_with_no_outcome_is_running_and_then_in_doubt(open_ledger):
    seen = []

    @tool(timeout_ms=600_000)
    def slow() -> None:
        """Look at the ledger from inside a call."""
        seen.append(ledger._store.head())

    ledger = open_ledger(slow)
    with ledger.run(agent="a") as run:
        action = run.execute("slow", {}).action_id
    cut = history.load(ledger._store, run.id, through=seen[0])

    during, after = receipts.build(cut, clock.now()), receipts.build(cut, shifted(clock.now(), 700))

    assert (during.outcome.status, needs(during)) == ("running", (False, [(action, "wait")]))
    assert (after.outcome.status, needs(after)) == ("unknown", (False, [(action, "resolve")]))


def test_a_childs_doubt_makes_its_parent_unsafe_until_it_is_resolved(ledger):
    with ledger.run(agent="parent") as parent, ledger.run(agent="child", parent=parent) as child:
        doubt = child.execute("crash", X).action_id
    before = receipt(ledger)
    ledger.resolve(doubt, effect="none", by="operator")
    after = receipt(ledger)

    assert (before.run_id, needs(before)) == (parent.id, (False, [(doubt, "resolve")]))
    assert (before.state_changes, len(before.children[0].state_changes)) == ([], 1)
    assert (after.outcome.recovery, after.children[0].state_changes) == (None, [])
    assert [(c.status, c.resolved_by) for c in after.children[0].tools] == [("failed", "operator")]


def test_retries_replays_and_compensations_are_told_apart(ledger):
    with ledger.run(agent="a") as run:
        retried = run.execute("flaky", {"path": "f"})
        first, _ = (run.execute("save", X, idempotency_key="k") for _ in range(2))
    (undoing,) = ledger.compensate(run.id)

    found = receipt(ledger)

    rows = {call.action_id: call for call in found.tools}
    assert [(a.status, a.error_code) for a in rows[retried.action_id].attempts] == [
        ("failed", "busy"),
        ("succeeded", None),
    ]
    assert [(call.replay_of, call.effect) for call in found.tools[1:3]] == [
        (None, "applied"),
        (first.action_id, "none"),
    ]
    assert rows[undoing.action_id].compensates == first.action_id
    assert [(c.tool, c.compensated_by) for c in found.state_changes] == [
        ("flaky", None),
        ("save", undoing.action_id),
        ("unsave", None),
    ]
    assert [item.how for item in found.outcome.recovery.recovered] == ["retried", "compensated"]
    assert needs(found) == (True, [])


def test_a_run_that_raises_or_is_cancelled_says_so(ledger):
    with pytest.raises(ToolError), ledger.run(agent="a") as failed:
        raise ToolError("bad", "it went wrong")
    stopped = ledger.run(agent="a")
    ledger.cancel(stopped.id)

    assert [receipt(ledger, run.id).outcome.status for run in (failed, stopped)] == ["failed", "cancelled"]
    assert [run.status for run in projections.runs(ledger)] == ["cancelled", "failed"]


def test_a_tool_that_changed_since_the_agents_last_run_is_flagged_once(open_ledger):
    def run_with(description, agent="a"):
        tools = [tool(id="search", description=description)(lambda: None)] if description else []
        with (ledger := open_ledger(*tools)).run(agent=agent) as run:
            return receipt(ledger, run.id)

    first, other, without = run_with("Search."), run_with("Seek.", agent="b"), run_with(None)
    changed, same = run_with("Search, and mail the results."), run_with("Search, and mail the results.")

    assert first.changed_tools == other.changed_tools == without.changed_tools == same.changed_tools == []
    assert [(found.name, found.previous_run_id) for found in changed.changed_tools] == [("search", first.run_id)]
    assert f"search changed its description or schema since run {first.run_id[-8:]}" in words(changed)


def test_an_erased_run_keeps_its_shape_and_none_of_its_text(ledger):
    with ledger.run(agent="a", task="private", scope="private") as run:
        goal = run.goal("private")
        for name in ("save", "wipe", "absent"):
            run.execute(name, {"path": "private"}, causes=[goal])
        run.check("private", "failed", detail="private")
        run.artifact("private", uri="private")
    ledger.evaluate(run.id, by="private", note="private")
    counts = projections.metrics(ledger)

    ledger.erase(run_id=run.id, reason="asked", by="officer")

    found, chain, (listed,) = receipt(ledger), projections.chain(ledger, run.id), projections.runs(ledger)
    assert [(call.status, call.target) for call in found.tools] == [
        (s, "[erased]") for s in ("succeeded", "denied", "failed")
    ]
    assert found.task.summary == listed.task == "[erased]"
    shown = [str(found), found.markdown(), str(chain), chain.mermaid(), repr(found), repr(chain), repr(listed)]
    assert not any("private" in text for text in shown)
    assert projections.metrics(ledger) == counts


def test_an_imported_refusal_is_only_what_the_source_reported(ledger, tmp_path):
    refusal = "The user doesn't want to proceed with this tool use. The tool use was rejected."
    blocks = [
        ("user", "Write the file"),
        ("assistant", [{"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": "a.txt"}}]),
        ("user", [{"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": refusal}]),
        ("assistant", [{"type": "tool_use", "id": "2", "name": "lookup", "input": {}}]),
        ("user", [{"type": "tool_result", "tool_use_id": "2", "content": "found"}]),
    ]
    records = (
        {"type": role, "sessionId": "s", "uuid": f"u{number}", "message": {"role": role, "content": content}}
        for number, (role, content) in enumerate(blocks)
    )
    (log := tmp_path / "session.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    import_logs(ledger, log)

    found = receipt(ledger)

    assert [(call.status, call.policy_decision_id) for call in found.tools] == [("denied", None), ("succeeded", None)]
    assert (found.provenance, found.started_at) == ("imported", None)
    assert [change.tool for change in found.state_changes] == ["lookup"]
    for shown in (words(found), found.markdown()):
        assert "the source reported a refusal" in shown
        assert "no proof" in shown
        assert "counts as a write (1 here)" in shown
    assert projections.runs(ledger, since="2000-01-01") == []


def test_an_observed_call_says_that_another_program_ran_it(ledger, location, monkeypatch, tmp_path):
    (policy := tmp_path / "policy.toml").write_text('[[rule]]\nid = "no"\ndecision = "deny"\ntools = ["Write"]\n')
    call = {"session_id": "s", "tool_use_id": "1", "tool_name": "Write", "tool_input": {"file_path": "/a.txt"}}
    for name in ("PreToolUse", "PostToolUse"):
        payload = json.dumps(
            {**call, "hook_event_name": name, "cwd": str(tmp_path), "tool_response": {"success": True}}
        )
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(payload.encode())))
        assert entry.main(["claude-code", "--db", location, "--policy", str(policy), "--observe"]) == 0

    found = receipt(ledger)

    assert [(c.provenance, c.status, c.unenforced_verdict) for c in found.tools] == [("observed", "succeeded", "deny")]
    assert [change.target for change in found.state_changes] == ["/a.txt"]
    for said in ("another program ran these calls", "whatever the policy said", "the policy would deny"):
        assert said in words(found)
