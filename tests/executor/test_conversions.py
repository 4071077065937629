"""An output that fits its tool's hint is a success, whether or not JSON can hold it."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from decimal import Decimal
from types import MappingProxyType
from typing import Any

import pytest
from pydantic import BaseModel, SecretStr

import projections
from ledger import tool
from tests.support import stored_bytes


class Ticket(BaseModel):
    tags: set[str]
    scan: bytes


def returning(hint, value):
    def give():
        return value

    give.__annotations__ = {} if hint is None else {"return": hint}
    return tool(give)


@pytest.mark.parametrize(
    ("hint", "value", "stored"),
    [
        (dict[int, str], {1042: "paid"}, {"1042": "paid"}),
        (bytes, b"%PDF", "%PDF"),
        (bytes, b"\x89PNG", {"base64": "iVBORw=="}),
        (Ticket, Ticket(tags={"b", "a"}, scan=b"\xff"), {"tags": ["a", "b"], "scan": {"base64": "/w=="}}),
        (dict[str, float], {"mean": float("nan"), "top": float("-inf")}, {"mean": "NaN", "top": "-Infinity"}),
        (Mapping[int, str], MappingProxyType({1: "a"}), {"1": "a"}),
        (Sequence[int], range(2), [0, 1]),
        (frozenset[int], frozenset([1]), [1]),
        (int, 2**70, "1180591620717411303424"),
        (str, "a\ud83d", "a\\ud83d"),
        (dict[Any, str], {1: "number", "1": "text"}, {"1": "number", "1#1": "text"}),
        (dict[tuple[int, int], Decimal], {(1, 2): Decimal("0.10")}, {"[1, 2]": "0.10"}),
        (list[Any], [threading.Lock()], ["<lock>"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_caller_gets_the_value_and_the_record_a_marked_likeness(open_ledger, hint, value, stored):
    ledger = open_ledger(returning(hint, value))

    result = ledger.run(agent="a").execute("give")

    assert (result.status, result.effect, result.output is value) == ("succeeded", "applied", True)
    (event,) = projections.events(ledger, types="tool.succeeded")
    assert event.content == {"converted": True, "output": stored}


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (dict[int, str], {1: "a"}),
        (bytes, b"\x89PNG"),
        (bytes, b"text"),
        (Ticket, Ticket(tags={"a"}, scan=b"\xff")),
        (int, 2**70),
        (float, float("inf")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_replay_has_the_type_that_the_tool_returned(open_ledger, hint, value):
    run = open_ledger(returning(hint, value)).run(agent="a")

    _, again = (run.execute("give", idempotency_key="k") for _ in range(2))

    assert (again.replayed, again.output) == (True, value)


@pytest.mark.parametrize(
    ("hint", "value"), [(None, {1}), (Any, b""), (list[int], {1}), (list[Any], [iter([1])])], ids=range(4)
)
def test_without_a_hint_that_promises_it_the_output_is_refused(open_ledger, hint, value):
    result = open_ledger(returning(hint, value)).run(agent="a").execute("give")

    assert (result.error.code, result.effect) == ("output_not_serializable", "applied")


def test_secrets_do_not_slip_through_a_conversion(open_ledger):
    ledger = open_ledger(returning(dict, {1: SecretStr("first-made-up"), "password": b"second-made-up"}))

    assert ledger.run(agent="a").execute("give").ok
    assert b"made-up" not in stored_bytes(ledger)


SETTING = b"DB_PASSWORD=made-up-1\n"


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (bytes, SETTING + b"\xff"),
        (bytes, b"DB_PASSWORD=\xe4made-up-1"),
        (bytes, SETTING.decode().encode("utf-16")),
        (bytes, b"\xff\x00" * 2000 + SETTING + b"\xff"),
        (list[Ticket], [Ticket(tags=set(), scan=SETTING + b"\xff")]),
        (dict[bytes, int], {SETTING + b"\xff": 1}),
        (dict[str, bytes], {"password": b"made-up-1", "echo": b"\xff made-up-1"}),
    ],
    ids=range(7),
)
def test_a_secret_in_bytes_that_are_not_text_is_hidden(open_ledger, hint, value):
    ledger = open_ledger(returning(hint, value))

    assert ledger.run(agent="a").execute("give").output is value

    (event,) = projections.events(ledger, types="tool.succeeded")
    output = str(event.content["output"])
    assert (event.content["redacted"], "[REDACTED]" in output, "base64" in output) == (True, True, False)
    assert b"made-up" not in stored_bytes(ledger)


@pytest.mark.parametrize(("rows", "on_the_loop"), [(3, True), (5_000, False)])
@pytest.mark.embedded("the server removes an input's secrets")
def test_a_large_input_or_output_is_handled_off_the_event_loop(open_ledger, rows, on_the_loop):
    threads = []

    class Seen(dict):
        def items(self):
            threads.append(threading.current_thread())
            return super().items()

    @tool
    async def echo(rows: list) -> Any:
        return [Seen(), *rows]

    ledger = open_ledger(echo)
    value = ledger._gate.redactor.value
    ledger._gate.redactor.value = lambda *given: threads.append(threading.current_thread()) or value(*given)

    result = asyncio.run(ledger.run(agent="a").aexecute("echo", {"rows": ["a row of text"] * rows}))

    assert (result.ok, len(threads) >= 3) == (True, True)
    assert {thread is threading.main_thread() for thread in threads} == {on_the_loop}
