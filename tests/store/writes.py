"""Writes and calls that the store's tests share."""

from ledger import Ledger, tool
from ledger import _clock as clock
from tests.support import AllowAll

USUAL = 24
"""After this many writes of one shape, it has a statement of its own."""


def row(originator_id=None, version=1, body=None, keys=()):
    return originator_id or clock.new_id(), version, "test.noted", b'{"type":"test.noted","v":1}', body, keys


def warm_up(database):
    for _ in range(USUAL):
        database.append([row()])


def shop(location, paid, **options):
    """A ledger whose tool `pay` adds its order to `paid`."""
    pay = tool(id="pay")(lambda order: paid.append(order))
    return Ledger(location, tools=[pay], policy=AllowAll(), **{"seal": False, **options})


def pay(run, order):
    return run.execute("pay", {"order": order}, idempotency_key=order)
