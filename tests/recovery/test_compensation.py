import asyncio

import pytest

from ledger import Compensation, Grants, ToolError, tool
from tests.support import AskAlways


@pytest.fixture
def world():
    class World:
        def __init__(self):
            self.released, self.trouble = [], {}

            @tool(compensation=Compensation("release", lambda given, booking: {"seat": given["seat"]}))
            def book(seat: str, token: str | None = None):
                if effect := self.trouble.pop(f"book {seat}", None):
                    raise ToolError("gateway", "it broke", effect=effect)

            @tool
            def release(seat: str):
                if effect := self.trouble.pop(seat, None):
                    raise ToolError("gateway", "it broke", effect=effect)
                self.released.append(seat)

            self.tools = book, release, tool(id="mail")(lambda: None)

    return World()


def book(ledger, seats):
    with ledger.run(agent="a") as run:
        run.execute("mail")
        return run.id, [run.execute("book", {"seat": seat}).action_id for seat in seats]


def test_applied_effects_are_undone_newest_first_across_children_and_only_once(open_ledger, world):
    ledger, world.trouble = open_ledger(*world.tools), {"book x": "none"}
    with ledger.run(agent="a") as run, ledger.run(agent="b", parent=run) as child:
        booked = [
            who.execute("book", {"seat": seat, "token": "fake-token"}) for who, seat in ((run, "1"), (child, "2"))
        ]
        run.execute("book", {"seat": "x"})
        booked.append(run.execute("book", {"seat": "3"}))
    ledger.cancel(run.id)

    results = ledger.compensate(run.id)

    assert world.released == ["3", "2", "1"]
    undone = [ledger._store.action(result.action_id).started.compensates for result in results]
    assert undone == [result.action_id for result in reversed(booked)]
    assert ledger.compensate(run.id) == []


def test_an_async_caller_can_compensate(open_ledger, world):
    ledger = open_ledger(*world.tools)
    run_id, _ = book(ledger, "12")

    results = asyncio.run(ledger.acompensate(run_id))

    assert ([result.status for result in results], world.released) == (["succeeded"] * 2, ["2", "1"])


def test_a_compensation_is_governed(open_ledger, world):
    run_id, _ = book(open_ledger(*world.tools), "12")

    denied = open_ledger(*world.tools, policy=Grants({"a": ["book"]})).compensate(run_id)
    asking = open_ledger(*world.tools, policy=AskAlways())
    (pending,) = asking.compensate(run_id)
    asking.approve(pending.action_id, by="reviewer")

    assert [result.status for result in denied] == ["denied"]
    assert [result.status for result in asking.compensate(run_id)] == ["succeeded", "pending"]
    assert world.released == ["2"]


def test_an_interrupted_compensation_goes_on_without_undoing_anything_twice(open_ledger, world):
    run_id, _ = book(open_ledger(*world.tools), "123")
    world.trouble["2"] = "unknown"
    interrupted = open_ledger(*world.tools).compensate(run_id)[-1]
    ledger = open_ledger(*world.tools)

    assert [result.error.code for result in ledger.compensate(run_id)] == ["in_doubt"]
    ledger.resolve(interrupted.action_id, effect="none", by="reviewer")
    assert [result.ok for result in ledger.compensate(run_id)] == [True, True]
    assert world.released == ["3", "2", "1"]


def test_an_unknown_effect_must_be_settled_before_it_is_undone(open_ledger, world):
    ledger, world.trouble = open_ledger(*world.tools), {"book 2": "unknown"}
    run_id, (_, doubtful) = book(ledger, "12")

    (stopped,) = ledger.compensate(run_id)
    ledger.resolve(doubtful, effect="applied", by="reviewer")
    ledger.compensate(run_id)

    assert (stopped.action_id, stopped.error.code, world.released) == (doubtful, "in_doubt", ["2", "1"])


def test_nothing_is_undone_with_redacted_input(open_ledger, world):
    ledger = open_ledger(*world.tools)
    run_id, _ = book(ledger, ["password=fake"])

    assert [result.error.code for result in ledger.compensate(run_id)] == ["input_unavailable"]
    assert not world.released
