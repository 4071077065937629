"""Asking the policy about a call of which something is only another party's word. Each way can only be stricter."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ledger._domain.actors import identity_of
from ledger._domain.result import ActionClass
from ledger._policy.protocol import STRICTEST_FIRST, Decision, PolicyRequest

Decide = Callable[[PolicyRequest], Decision]

UNKNOWN_FOLDER = "\0"
"""Where an MCP server starts a relative path is its own affair. No path resolves from here, so `under` fails closed."""


class Proxied(NamedTuple):
    """A call that goes on to an MCP server."""

    suggested: ActionClass | None
    """The class that the server's annotations suggest."""
    wait_ms: int


def as_proxied(decide: Decide, proxied: Proxied, request: PolicyRequest) -> Decision:
    request = replace(request, cwd=UNKNOWN_FOLDER)
    decision = decide(request)
    if proxied.suggested not in (None, request.action_class):
        decision = _stricter(decision, decide(replace(request, action_class=proxied.suggested or "write")))
    if any(words in (decision.message or "") for words in ("target cannot be resolved", "where the target leads")):
        decision = replace(decision, message=f"{decision.message} (paths must be absolute)")
    # Only the waiting proxy can run an approved call, so the request must not outlast the wait.
    return replace(decision, approval_ttl_ms=min(proxied.wait_ms, decision.approval_ttl_ms or proxied.wait_ms))


def as_its_token(decide: Decide, request: PolicyRequest) -> Decision:
    """An agent chooses the names of its sub-agents. So they have its rights and budgets, less what a rule denies."""
    decision = decide(own := as_token_asks(request))
    return decision if own.agent == request.agent else _stricter(decision, decide(request))


def as_token_asks(request: PolicyRequest) -> PolicyRequest:
    return replace(request, agent=identity_of(request.agent), ancestors=tuple(map(identity_of, request.ancestors)))


def _stricter(decision: Decision, other: Decision) -> Decision:
    """The other one counts only where a rule says so, and not because none matches."""
    if other.rule is None or other.verdict == "allow" or decision.verdict == "deny":
        return decision
    approvers = tuple(dict.fromkeys((*decision._approvers, *other._approvers)))
    if STRICTEST_FIRST.index(other.verdict) < STRICTEST_FIRST.index(decision.verdict):
        return replace(
            other, _demands=tuple(dict.fromkeys((*decision._demands, *other._demands))), _approvers=approvers
        )
    waivable = decision._waivable and other.rule == decision.rule
    return replace(decision, _approvers=approvers, _waivable=waivable)
