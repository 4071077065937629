import asyncio
import dataclasses
import uuid
from contextvars import ContextVar

import pytest

import projections
from ledger import (
    ActionIntent,
    ConfigurationError,
    Decision,
    Grants,
    Observer,
    ToolContext,
    ToolError,
    ToolRequest,
    tool,
)
from ledger._domain.policy_text import policy_id
from tests.support import types

SUCCESS = ["action.started", "tool.requested", "tool.authorized", "tool.started", "tool.succeeded", "action.completed"]
request_id = ContextVar("request_id")


@tool
def double(n: int) -> int:
    return 2 * n


@tool
async def adouble(n: int) -> int:
    await asyncio.sleep(0)
    return 2 * n


@pytest.mark.parametrize("tool_id", ["double", "adouble"])
def test_either_kind_of_tool_runs_from_either_kind_of_caller(open_ledger, tool_id):
    ledger = open_ledger(double, adouble)

    async def from_async():
        async with ledger.run(agent="a") as run:
            return [await run.aexecute(tool_id, {"n": 2}), run.execute(tool_id, {"n": 2})]

    results = [ledger.run(agent="a").execute(tool_id, {"n": 2}), *asyncio.run(from_async())]

    for result in results:
        assert (result.status, result.effect, result.output, result.error) == ("succeeded", "applied", 4, None)
        assert types(ledger, result.action_id) == SUCCESS
        assert uuid.UUID(result.action_id).version == uuid.UUID(result.invocation_id).version == 7


def test_the_start_is_durable_before_the_tool_runs(open_ledger):
    @tool
    def look(context: ToolContext):
        return types(open_ledger(), context.action_id)

    assert open_ledger(look).run(agent="a").execute("look").output == SUCCESS[:4]


def test_a_tool_sees_its_callers_context_variables(open_ledger):
    request_id.set("r-1")

    assert open_ledger(tool(id="peek")(lambda: request_id.get())).run(agent="a").execute("peek").output == "r-1"


class Raises:
    def decide(self, request):
        raise RuntimeError("no database")


class Vague:
    def decide(self, request):
        return True


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (None, "no_policy"),
        ([], "no_policy"),
        (Grants({"other": ["pay"], "a": ["else"]}), "not_granted"),
        (Raises(), "policy_error"),
        (Vague(), "policy_error"),
        ([Grants({"a": ["pay"]}), Grants({})], "not_granted"),
    ],
)
def test_without_an_explicit_allow_the_tool_does_not_run(open_ledger, policy, reason):
    ran = []
    ledger = open_ledger(tool(id="pay")(lambda amount: ran.append(amount)), policy=policy)

    result = ledger.run(agent="a").execute("pay", {"amount": 5})

    assert (result.status, result.effect, result.error.code) == ("denied", "none", "authorization_denied")
    call = ledger._store.action(result.action_id)
    assert (call.started.tool_id, call.started.said("input")) == ("pay", {"amount": 5})
    assert result.error.reason == call.latest.denied.reason == reason
    assert not ran


def test_each_decision_cites_a_policy_text_that_the_ledger_holds(open_ledger):
    ledger = open_ledger(double, policy=Grants({"b": ["double"]}))

    denial = ledger._store.action(ledger.run(agent="a").execute("double", {"n": 1}).action_id).latest.last

    assert ledger._store.latest(policy_id(denial.policy_digest)).said("text") == '{"grants": {"b": ["double"]}}'


@pytest.mark.embedded("a sub-agent is judged as its token")
def test_the_policy_sees_the_validated_input_and_cannot_change_it(open_ledger):
    seen = []

    class Meddles:
        def decide(self, request):
            seen.append((request.agent, request.ancestors, request.target, repr(request.input)))
            request.input["to"].append("thief")
            return Decision.allow()

    @tool(target="account")
    def pay(account: str, amount: int, to: list, note: str = "-"):
        return to

    ledger = open_ledger(pay, policy=Meddles())
    child = ledger.run(agent="clerk", parent=ledger.run(agent="boss"))

    assert child.execute("pay", {"account": "x", "amount": "500", "to": ["a"]}).output == ["a"]
    assert seen == [("clerk", ("boss",), "x", "{'account': 'x', 'amount': 500, 'to': ['a'], 'note': '-'}")]


@pytest.mark.parametrize(
    ("tool_id", "code", "recorded"),
    [
        ("", "tool_id_missing", ""),
        (None, "tool_id_missing", ""),
        ("doubel", "tool_not_registered", "doubel"),
        ("a\0b\ud83d", "tool_not_registered", r"a\x00b\ud83d"),
    ],
)
def test_a_call_to_no_known_tool_is_a_failed_action_without_an_invocation(open_ledger, tool_id, code, recorded):
    ledger = open_ledger(double)

    result = ledger.run(agent="a").execute(tool_id, {"n": 1})

    assert (result.status, result.error.code, result.error.layer, result.invocation_id) == (
        "failed",
        code,
        "registry",
        None,
    )
    call = ledger._store.action(result.action_id)
    assert (call.started.tool_id, call.started.said("input"), call.attempts) == (recorded, {"n": 1}, ())
    assert call.failure("now") == result.error


def test_a_finished_run_takes_no_more_calls_from_any_handle(open_ledger):
    ledger = open_ledger(double)
    with ledger.run(agent="a") as run:
        with open_ledger(double).attach(run.id) as joined:
            assert joined.execute("double", {"n": 1}).ok
        assert ledger._store.run(run.id).finished is None

    for handle in (run, joined):
        result = handle.execute("double", {"n": 1})
        assert result.error.code == "context_missing"
        assert types(ledger, result.action_id) == ["action.started", "action.failed"]


class Unspeakable(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    ("action_class", "error", "code", "effect"),
    [
        ("write", OSError("boom\0\ud800"), "execution_failed", "unknown"),
        ("read", OSError("boom"), "execution_failed", "none"),
        ("write", SystemExit(3), "execution_failed", "unknown"),
        ("write", Unspeakable(), "execution_failed", "unknown"),
        ("write", TimeoutError(), "execution_failed", "unknown"),
        ("delete", ToolError("card_declined", "no"), "card_declined", "unknown"),
        ("write", ToolError("card_declined", "no", effect="none"), "card_declined", "none"),
        ("execute", ToolError("half", "no", effect="applied"), "half", "applied"),
    ],
)
def test_a_tool_that_raises_gives_a_failure_with_an_honest_effect(open_ledger, action_class, error, code, effect):
    @tool(action_class=action_class)
    def fail():
        raise error

    ledger = open_ledger(fail)

    result = ledger.run(agent="a").execute("fail")

    assert (result.status, result.error.code, result.error.layer, result.effect) == ("failed", code, "tool", effect)
    call = ledger._store.action(result.action_id)
    assert (call.effect, call.failure("now")) == (effect, result.error)


def test_a_write_with_an_invalid_output_failed_but_was_applied(open_ledger):
    @tool
    def count() -> int:
        return "5"

    ledger = open_ledger(count)

    result = ledger.run(agent="a").execute("count")

    assert (result.status, result.error.code, result.effect) == ("failed", "output_invalid", "applied")
    assert ledger._store.action(result.action_id).answer.said("output") == "5"


def test_an_intent_is_frozen_and_performed_only_once(open_ledger):
    run = open_ledger(double).run(agent="a")
    intent = ActionIntent(description="Double it", tool=ToolRequest("double", {"n": 4}))

    result = run.perform(intent)

    assert (result.action_id, result.output) == (intent.id, 8)
    with pytest.raises(dataclasses.FrozenInstanceError):
        intent.description = "other"
    with pytest.raises(ConfigurationError, match="only once"):
        run.perform(intent)


def test_observers_hear_each_family_after_its_commit_and_cannot_fail_the_call(open_ledger, caplog):
    heard = []

    class Listener(Observer):
        def on_action_event(self, event):
            heard.append(("action", event.type, next(other._store.read(event.position - 1)).type))

        def on_tool_event(self, event):
            heard.append(("tool", event.type, next(other._store.read(event.position - 1)).type))

    other = open_ledger()
    ledger = open_ledger(double, observers=[lambda event: 1 / 0, Listener()])

    assert ledger.run(agent="a").execute("double", {"n": 1}).ok
    assert heard == [(name.partition(".")[0], name, name) for name in SUCCESS]
    assert "an observer failed on tool.started" in caplog.text


def test_ctrl_c_in_an_observer_waits_until_the_record_is_whole(open_ledger):
    def impatient(event):
        if event.type == "tool.started":
            raise KeyboardInterrupt

    ledger = open_ledger(double, observers=[impatient])
    run = ledger.run(agent="a")

    with pytest.raises(KeyboardInterrupt):
        run.execute("double", {"n": 1})

    assert [(row.status, row.effect) for row in projections.receipt(ledger, run.id).tools] == [("cancelled", "none")]


@pytest.mark.embedded("a server keeps no decision")
def test_a_policy_is_asked_once_for_a_call_whose_input_has_defaults(open_ledger):
    class Counting:
        asked = 0

        def decide(self, request):
            self.asked += 1
            return Decision.ask()

    ledger = open_ledger(tool(id="pay")(lambda amount=5: None), policy=(policy := Counting()))

    assert (ledger.run(agent="a").execute("pay", idempotency_key="k").status, policy.asked) == ("pending", 1)
