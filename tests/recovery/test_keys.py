import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest
from freezegun import freeze_time

from ledger import Grants, IllegalTransitionError, ToolContext, ToolError, tool
from ledger import _clock as clock
from ledger._domain.times import stamp
from tests.support import AskAlways, eventually, spawn, types

ORDER = {"order": "o1", "amount": 50}


def pay(ledger, given=ORDER, agent="clerk", tool_id="refund"):
    with ledger.run(agent=agent) as run:
        return run.execute(tool_id, given, idempotency_key="k")


def test_a_repeat_gets_the_recorded_result_in_another_run(open_ledger, refund, paid):
    first, second = pay(open_ledger(refund)), pay(open_ledger(refund), {"amount": "50", "order": "o1"})

    assert (second.status, second.effect, second.output, second.replayed) == (
        "succeeded",
        "applied",
        first.output,
        True,
    )
    assert paid == [("o1", 50, None, "k")]


def test_a_key_belongs_to_its_agent(open_ledger, refund):
    ledger = open_ledger(refund)

    assert [pay(ledger, agent=agent).replayed for agent in "aba"] == [False, False, True]


def test_a_repeat_is_authorized_again(open_ledger, refund):
    pay(open_ledger(refund))

    result = pay(open_ledger(refund, policy=Grants({})))

    assert (result.status, result.output) == ("denied", None)


def test_other_arguments_or_another_tool_conflict(open_ledger, refund, paid):
    ledger = open_ledger(refund, tool(id="credit")(refund.function))
    pay(ledger, {**ORDER, "api_key": "fake-one"})

    for result in (
        pay(ledger, {**ORDER, "api_key": "fake-one", "amount": 51}),
        pay(ledger, {**ORDER, "api_key": "fake-two"}),
        pay(ledger, {**ORDER, "api_key": "fake-one"}, tool_id="credit"),
    ):
        assert (result.status, result.error.code, result.output) == ("failed", "idempotency_conflict", None)
    assert len(paid) == 1


def test_a_denial_or_a_rejection_does_not_use_up_the_key(open_ledger, refund):
    pay(open_ledger(refund, policy=None))
    asking = open_ledger(refund, policy=AskAlways())
    asking.reject(pay(asking).action_id, by="reviewer")

    result = pay(open_ledger(refund), {**ORDER, "amount": 5})

    assert (result.status, result.replayed) == ("succeeded", False)


def test_a_replay_restores_the_outputs_type_or_says_that_it_was_redacted(open_ledger):
    @tool
    def when() -> date:
        return date(2026, 1, 2)

    ledger = open_ledger(when, tool(id="mint")(lambda: {"token": "fake-token"}))

    dates = [pay(ledger, {}, "a", "when") for _ in range(2)]
    tokens = [pay(ledger, {}, "b", "mint") for _ in range(2)]

    assert (dates[1].output, dates[1].output_redacted) == (date(2026, 1, 2), False)
    assert (tokens[1].output, tokens[1].output_redacted) == ({"token": "[REDACTED]"}, True)


def failing_once(effect, runs, **options):
    @tool(**options)
    def refund(order: str, amount: int):
        runs.append(order)
        if len(runs) == 1:
            raise ToolError("gateway", "it broke", effect=effect)

    return refund


@pytest.mark.parametrize(
    ("effect", "options", "code", "count"),
    [
        ("none", {}, None, 2),
        ("unknown", {}, "in_doubt", 1),
        ("applied", {}, "gateway", 1),
        ("unknown", {"idempotent": True}, None, 2),
        ("unknown", {"action_class": "read"}, None, 2),
        ("unknown", {"reconcile": lambda doubt: "none"}, None, 2),
        ("unknown", {"reconcile": lambda doubt: "applied" if doubt.idempotency_key == "k" else "none"}, None, 1),
        ("unknown", {"reconcile": lambda doubt: "unknown"}, "in_doubt", 1),
        ("unknown", {"reconcile": lambda doubt: False}, "in_doubt", 1),
        ("unknown", {"reconcile": lambda doubt: 1 / 0}, "in_doubt", 1),
    ],
)
def test_a_repeat_after_a_failure_runs_only_if_that_is_safe(open_ledger, effect, options, code, count):
    runs = []
    ledger = open_ledger(failing_once(effect, runs, **options))
    pay(ledger)

    result = pay(ledger)

    assert (result.error and result.error.code, len(runs)) == (code, count)


@pytest.mark.parametrize(("effect", "count"), [("applied", 1), ("none", 2)])
def test_resolving_a_doubt_decides_the_repeat_and_keeps_the_status(open_ledger, effect, count):
    runs = []
    ledger = open_ledger(failing_once("unknown", runs))
    action_id = pay(ledger).action_id

    ledger.resolve(action_id, effect=effect, by="reviewer", evidence="bank statement")

    assert (pay(ledger).status, len(runs)) == ("succeeded", count)
    call = ledger._store.action(action_id)
    assert (call.status(clock.now()), call.effect) == ("failed", effect)
    with pytest.raises(IllegalTransitionError, match="is known"):
        ledger.resolve(action_id, effect="none", by="reviewer")


def test_reconcile_can_be_asked_for(open_ledger):
    async def look_up(doubt):
        return "applied" if doubt.input == ORDER else "none"

    ledger = open_ledger(failing_once("unknown", [], reconcile=look_up))
    action_id = pay(ledger).action_id

    assert ledger.reconcile(action_id, input={**ORDER, "amount": 1}) == "unknown"
    assert ledger.reconcile(action_id) == "applied"


@pytest.fixture
def held():
    class Held:
        began, release, runs = threading.Event(), threading.Event(), 0

        def refund(self, order: str, amount: int, context: ToolContext):
            self.runs, self.action_id = self.runs + 1, context.action_id
            self.began.set()
            self.release.wait()
            return "paid"

    yield Held()
    Held.release.set()


def test_a_live_twin_is_in_progress_and_cannot_be_resolved(open_ledger, held):
    ledger = open_ledger(held.refund)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(pay, ledger)
        held.began.wait()

        twin = pay(ledger)
        with pytest.raises(IllegalTransitionError, match="still running"):
            ledger.resolve(held.action_id, effect="none", by="reviewer")
        held.release.set()

    assert (twin.error.code, twin.effect, first.result().ok, held.runs) == ("in_progress", "unknown", True, 1)


def test_nothing_runs_again_while_a_timed_out_attempt_is_alive(open_ledger, held):
    ledger = open_ledger(tool(timeout_ms=30, idempotent=True, reconcile=lambda doubt: "none")(held.refund))
    action_id = pay(ledger).action_id

    assert pay(ledger).error.code == "in_doubt"
    ledger.resolve(action_id, effect="none", by="reviewer")
    assert pay(ledger).error.code == "in_progress"
    held.release.set()
    eventually(lambda: "tool.late_outcome" in types(ledger, action_id))

    result = pay(ledger)
    assert (result.status, result.output, result.replayed, held.runs) == ("succeeded", "paid", True, 1)


def test_a_runner_that_was_taken_for_dead_still_records_its_outcome(open_ledger, monkeypatch):
    @tool
    def refund(order: str, amount: int, context: ToolContext):
        with monkeypatch.context() as later:
            later.setattr(clock, "now", lambda: stamp(context.deadline + timedelta(seconds=6)))
            ledger.resolve(context.action_id, effect="none", by="reviewer")

    ledger = open_ledger(refund)

    assert ledger._store.action(pay(ledger).action_id).effect == "applied"


PAYER = """
    import os, sys
    from ledger import Grants, Ledger, tool
    location, bank, moment = sys.argv[1:]

    def reach(now):
        if now == moment:
            os.kill(os.getpid(), 9)

    @tool
    def refund(order: str, amount: int):
        reach("before")
        with open(bank, "a", buffering=1) as file:
            file.write("paid\\n")
            reach("during")

    observers = [lambda event: reach(event.type)]
    with Ledger(location, tools=[refund], policy=Grants({"clerk": ["refund"]}), observers=observers) as ledger:
        with ledger.run(agent="clerk") as run:
            print(flush=True)
            sys.stdin.read()
            result = run.execute("refund", {"order": "o1", "amount": 50}, idempotency_key="k")
            print("replayed" if result.replayed else result.error.code if result.error else "ran")
"""


def test_eight_processes_racing_on_one_key_cause_one_effect(location, tmp_path):
    payers = [spawn(PAYER, location, tmp_path / "bank", "never", stdin=-1) for _ in range(8)]
    for payer in payers:
        payer.stdout.readline()
    for payer in payers:
        payer.stdin.close()

    answers = [payer.stdout.read().strip() for payer in payers]

    assert [payer.wait() for payer in payers] == [0] * 8
    assert answers.count("ran") == 1
    assert set(answers) <= {"ran", "replayed", "in_progress"}
    assert (tmp_path / "bank").read_text() == "paid\n"


@pytest.mark.parametrize("moment", ["run.started", "tool.started", "before", "during", "tool.succeeded"])
def test_a_killed_refund_is_never_paid_twice_and_never_lost(open_ledger, location, tmp_path, moment):
    bank = tmp_path / "bank"
    bank.touch()
    with spawn(PAYER, location, bank, moment, stdin=-1) as payer:
        payer.communicate()

    @tool
    def refund(order: str, amount: int):
        bank.write_text(bank.read_text() + "paid\n")

    ledger = open_ledger(refund)
    if moment in ("tool.started", "before", "during"):
        assert pay(ledger).error.code == "in_progress"
        with freeze_time(datetime.now(UTC) + timedelta(seconds=36)):
            assert pay(ledger).error.code == "in_doubt"
            crashed = ledger._store.action(next(ledger._store.read(topics=["action.started"])).originator_id)
            assert crashed.in_doubt(clock.now())
            ledger.resolve(crashed.id, effect="applied" if bank.read_text() else "none", by="reviewer")

    assert payer.returncode == -9
    assert pay(ledger).ok
    assert bank.read_text() == "paid\n"
