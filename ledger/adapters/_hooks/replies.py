"""What a hook's process tells the agent. A server's hooks use this too, so it imports nothing slow."""

import sys

from ledger._domain.text import spelled_out
from ledger.adapters._hooks.plain_json import dumps

BEFORE_CALL = ("PreToolUse", "PreSkillShellCommand")
"""The events whose answer can keep a call from running."""
_FAILED, _BLOCKED = 1, 2


def tell(event: str, reason: str | None, notice: str | None = None) -> None:
    # Saying "allow" would skip the user's own permission prompt, so an allowed call gets no answer.
    if reason:
        answer = {"hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": reason}
        print(dumps({"hookSpecificOutput": answer}), flush=True)
    elif notice:
        print(dumps({"systemMessage": notice}), flush=True)


def fault(cause: str, blocking: bool) -> int:
    """The exit code."""
    lead = "the call is blocked, because it could not be checked and recorded" if blocking else "the hook failed"
    try:  # noqa: SIM105
        print(f"ledger: {lead}: {spelled_out(cause[:4000], lines=True)}", file=sys.stderr, flush=True)
    except (OSError, ValueError):
        pass
    return _BLOCKED if blocking else _FAILED
