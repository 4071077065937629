import threading

import pytest

from ledger import Decision, Retry, ToolContext, ToolError, tool
from ledger import _clock as clock
from tests.support import types

QUICKLY = Retry(attempts=3, backoff_ms=1)


def flaky(effect, failures, **options):
    @tool(**options)
    def send(items: list, context: ToolContext):
        items.append("changed")
        if context.attempt <= failures:
            raise ToolError("busy", "try later", effect=effect)
        return items

    return send


@pytest.mark.parametrize(
    ("declared", "status", "effect", "attempts"),
    [
        (flaky("none", 1), "failed", "none", 1),
        (flaky("none", 2, retry=QUICKLY), "succeeded", "applied", 3),
        (flaky("none", 3, retry=QUICKLY), "failed", "none", 3),
        (flaky("unknown", 1, retry=QUICKLY), "failed", "unknown", 1),
        (flaky("applied", 1, retry=QUICKLY), "failed", "applied", 1),
        (flaky("unknown", 1, retry=QUICKLY, idempotent=True), "succeeded", "applied", 2),
        (flaky("unknown", 1, retry=QUICKLY, action_class="read"), "succeeded", "none", 2),
        (flaky("none", 1, retry=Retry(on=["other"])), "failed", "none", 1),
    ],
)
@pytest.mark.parametrize("key", [None, "k"])
def test_a_call_is_retried_only_when_asked_and_safe(open_ledger, declared, status, effect, attempts, key):
    ledger = open_ledger(declared)

    result = ledger.run(agent="a").execute("send", {"items": []}, idempotency_key=key)

    call = ledger._store.action(result.action_id)
    assert (result.status, result.effect) == (call.status(clock.now()), call.effect) == (status, effect)
    assert len({attempt.id for attempt in call.attempts}) == attempts
    assert call.ended
    assert result.output == (["changed"] if result.ok else None)


def test_no_retry_starts_while_the_earlier_attempt_is_alive(open_ledger):
    release = threading.Event()
    ledger = open_ledger(tool(id="slow", timeout_ms=20, idempotent=True)(lambda: release.wait()))

    result = ledger.run(agent="a").execute("slow", retry=QUICKLY)
    release.set()

    assert result.status == "timed_out"
    assert types(ledger, result.action_id).count("tool.started") == 1


def test_each_attempt_is_authorized(open_ledger):
    verdicts = [Decision.deny("changed_its_mind"), Decision.allow()]

    class Fickle:
        def decide(self, request):
            return verdicts.pop()

    result = open_ledger(flaky("none", 1, retry=QUICKLY), policy=Fickle()).run(agent="a").execute("send", {"items": []})

    assert (result.status, result.error.reason) == ("denied", "changed_its_mind")


def test_a_cancellation_cuts_the_backoff_short(open_ledger):
    cancel = threading.Event()
    forever = Retry(backoff_ms=10**7, max_backoff_ms=10**7)
    observers = [lambda event: event.type == "tool.failed" and cancel.set()]
    ledger = open_ledger(flaky("none", 1, retry=forever), observers=observers)

    result = ledger.run(agent="a").execute("send", {"items": []}, cancel=cancel)

    assert result.status == ledger._store.action(result.action_id).status(clock.now()) == "cancelled"
