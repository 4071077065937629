"""Streams that rivals contend for. Both write the same version, so the store admits only one."""

from typing import Literal

from ledger._domain.event import Event, RunEvent
from ledger._domain.ids import derived_id


class KeyClaimed(RunEvent):
    """An attempt took an idempotency key. The stream is the key's, and spans runs.

    Content: `fingerprint` (of the tool and validated input), `given_fingerprint` (of the input as given).
    """

    type: Literal["key.claimed"] = "key.claimed"
    action_id: str


class CallCounted(RunEvent):
    """A call started under a cap. The version of the stream `counter_id(run_id)` is the count so far."""

    type: Literal["call.counted"] = "call.counted"
    action_id: str


class SourceClaimed(Event):
    """One writer, of several that saw the same outside session, call or file, got to record it.

    The stream is the `source_key`, and `subject_id` is the run or action that stands for it.
    """

    type: Literal["source.claimed"] = "source.claimed"
    subject_id: str


def counter_id(run_id: str) -> str:
    return derived_id("counter", run_id)
