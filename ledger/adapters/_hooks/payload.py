"""Reading what the agent sends. Both vendors use the same names for the fields that we need."""

import json
import re
from typing import Any, NamedTuple

from ledger.adapters._hooks import replies
from ledger.adapters._hooks.flags import UsageError

PATIENCE_SECONDS = 25
"""How long a call waits for its record. The agent's own timeout must be longer, or it would let the call through."""

BEFORE_CALL = replies.BEFORE_CALL
AFTER_CALL = ("PostToolUse", "PostToolUseFailure", "PermissionDenied")
TURN_ENDS = ("Stop", "StopFailure", "Interrupt")
_OTHERS = ("PostToolBatch", "UserPromptSubmit", "SubagentStart", "SubagentStop", "SessionEnd")
HANDLED = (*BEFORE_CALL, *AFTER_CALL, *TURN_ENDS, *_OTHERS)


class Payload(NamedTuple):
    event: str
    fields: dict[str, Any]

    def text(self, name: str) -> str | None:
        """A field that should be text. Anything else counts as absent."""
        value = self.fields.get(name)
        return value if isinstance(value, str) and value.strip() else None


def parse(raw: bytes) -> Payload:
    # Unlike orjson, this keeps large integers, half an emoji and stray bytes, for the pipeline to judge.
    try:
        fields = json.loads(raw.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise UsageError("the payload on stdin is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"the payload on stdin is not JSON: {error}") from None
    event = fields.get("hook_event_name") if isinstance(fields, dict) else None
    if not isinstance(event, str) or not event:
        raise UsageError("the payload on stdin has no hook_event_name")
    return Payload(event, fields)


def may_precede_call(raw: bytes) -> bool:
    """Of a payload that could not be parsed. Blocking any other event would trap the agent or drop a prompt."""
    names = {name.decode() for name in re.findall(rb'"hook_event_name"\s*:\s*"(\w+)"', raw)}
    return not names or not names.isdisjoint(BEFORE_CALL)
