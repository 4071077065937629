"""How a call ended, and the words for it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

Ending = Literal["succeeded", "failed", "denied", "timed_out", "cancelled"]
Status = Literal["succeeded", "failed", "denied", "timed_out", "cancelled", "pending", "running", "unknown"]
Effect = Literal["none", "applied", "unknown"]
ActionClass = Literal["read", "write", "delete", "execute"]
Verdict = Literal["allow", "ask", "deny"]
Provenance = Literal["enforced", "observed", "imported"]
Trait = Literal["looks", "network", "test", "lint"]
"""What a shell command seems to do. `looks` means that it does nothing but look."""
Layer = Literal["actionability", "input", "registry", "authorization", "timeout", "cancellation", "tool", "output"]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a call did not succeed. A denial also has the policy's `reason` code and `rule`."""

    code: str
    message: str
    layer: Layer
    _: KW_ONLY
    reason: str | None = None
    rule: str | None = None


CANCELLED = Failure("cancelled", "the call was cancelled before it started", "cancellation")


class Outcome(NamedTuple):
    """How a body ended, as whoever ran or watched it tells."""

    status: Ending
    effect: Effect
    """If the tool writes."""
    failure: Failure | None = None
    duration_us: int | None = None
    abandoned: bool = False
    """It was still running when its caller stopped waiting."""
    source_time: str | None = None
    seen: bool = False
    """It is over, and the agent that ran it saw how it ended."""


REPORTED = "reported_by_source"
_CAUSES: dict[Ending, tuple[str, Layer]] = {
    "failed": ("execution_failed", "tool"),
    "denied": ("authorization_denied", "authorization"),
    "cancelled": ("cancelled", "cancellation"),
    "timed_out": ("timed_out", "timeout"),
}


def reported(status: Ending, message: str = "", effect: Effect | None = None, reason: str = REPORTED) -> Outcome:
    """For a tool that an agent ran. `effect` is for one that it turned down itself, and `reason` for a denial."""
    if status == "succeeded":
        return Outcome(status, effect or "applied")
    code, layer = _CAUSES[status]
    if status == "denied":
        return Outcome(status, "none", Failure(code, message, layer, reason=reason))
    return Outcome(status, effect or "unknown", Failure(code, message, layer))


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """How a call ended (`status`) and, apart from that, whether it changed the world (`effect`)."""

    status: Status
    effect: Effect
    action_id: str
    invocation_id: str | None = None
    output: Any = None
    error: Failure | None = None
    replayed: bool = False
    """The tool did not run: this is what an earlier call recorded."""
    output_redacted: bool = False
    """A replayed output is not whole: secrets were removed, or it was too large to keep."""

    @property
    def ok(self) -> bool:
        return self.status == "succeeded"
