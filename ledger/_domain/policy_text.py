"""The text of each policy that decided a call, kept once."""

from typing import Literal

from ledger._domain.event import Event
from ledger._domain.ids import derived_id


class PolicyRecorded(Event):
    """The only event of the stream `policy_id(policy_digest)`. Content: `text`."""

    type: Literal["policy.recorded"] = "policy.recorded"
    policy_digest: str


def policy_id(policy_digest: str) -> str:
    return derived_id("policy", policy_digest)
