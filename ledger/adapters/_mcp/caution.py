"""The policy file, as it must be applied to a server that we only talk to."""

from dataclasses import replace

from ledger._domain.result import ActionClass
from ledger._policy.protocol import Decision, PolicyRequest
from ledger._policy.rules import STRICTEST_FIRST, Rules

# Where a server starts a relative path is its own affair. No path resolves from here, so `under` fails closed.
_UNKNOWN_FOLDER = "\0"


class Cautious:
    """It can only make a decision stricter, so the record keeps the file's own text and digest."""

    def __init__(self, rules: Rules, wait_ms: int) -> None:
        self.text = rules.text
        self.suggested: dict[str, ActionClass] = {}
        """By tool, the class that the server's annotations suggest."""
        self._rules = rules
        self._wait_ms = wait_ms

    def decide(self, request: PolicyRequest) -> Decision:
        request = replace(request, cwd=_UNKNOWN_FOLDER)
        decision = self._rules.decide(request)
        if (suggested := self.suggested.get(request.tool_id, request.action_class)) != request.action_class:
            other = self._rules.decide(replace(request, action_class=suggested))
            if other.rule and STRICTEST_FIRST.index(other.verdict) < STRICTEST_FIRST.index(decision.verdict):
                decision = other
        if decision.message and "the target cannot be resolved" in decision.message:
            decision = replace(decision, message=f"{decision.message} (paths must be absolute)")
        # Only the waiting proxy can run an approved call, so the request must not outlast the wait.
        return replace(decision, approval_ttl_ms=min(self._wait_ms, decision.approval_ttl_ms or self._wait_ms))
