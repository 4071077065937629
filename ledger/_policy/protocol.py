"""What a policy is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, Self, TypedDict, Unpack, runtime_checkable

from ledger._domain.arguments import positive
from ledger._domain.limits import Demand
from ledger._domain.measurement import Confinement
from ledger._domain.result import ActionClass
from ledger._domain.result import Verdict as Verdict
from ledger._errors import ConfigurationError

STRICTEST_FIRST: tuple[Verdict, ...] = ("deny", "ask", "allow")


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyRequest:
    """One call that wants to run."""

    agent: str
    tool_id: str
    input: Mapping[str, Any]
    """The validated input that the tool will get, defaults included, as JSON values. It is the policy's own copy."""
    action_class: ActionClass = "write"
    surface: str | None = None
    server: str | None = None
    targets: tuple[str, ...] = ()
    ancestors: tuple[str, ...] = ()
    """The agents of the parent run, its parent, and so on."""
    run_id: str | None = None
    cwd: str | None = None
    """Where a relative target starts, if that is not this process's working folder."""
    sandbox: Confinement | None = None
    """`offline` or `networked`, if the tool runs in a sandbox."""
    _places: Mapping[str, Sequence[str]] | None = field(default=None, repr=False, compare=False)
    """On a server: where each target leads on the agent's machine, as far as the agent has said."""

    @property
    def target(self) -> str | None:
        """The only target. If there are several it raises, so that judging one cannot let the rest through."""
        if len(self.targets) > 1:
            raise ConfigurationError(f"this call has {len(self.targets)} targets; judge each of request.targets")
        return self.targets[0] if self.targets else None


class _Details(TypedDict, total=False):
    rule: str | None
    message: str | None
    timeout_ms: int | None
    max_calls: int | None
    approval_ttl_ms: int | None
    ask_on_repeat: bool


@dataclass(frozen=True, slots=True)
class Decision:
    """A policy's answer. `reason` is a code and `rule` an id, both kept for good; `message` can be erased."""

    verdict: Verdict
    reason: str
    _: KW_ONLY
    rule: str | None = None
    message: str | None = None
    timeout_ms: int | None = None
    """It can shorten the call's timeout, never lengthen it."""
    max_calls: int | None = None
    """The call is denied if its run has already started this many calls under a cap."""
    approval_ttl_ms: int | None = None
    """How long a request for approval, and the approval, stay good. The default is a day."""
    ask_on_repeat: bool = False
    """Ask a person if this write has no key, and the same agent made an identical one whose effect is in doubt."""
    _demands: tuple[Demand, ...] = field(default=(), repr=False)
    _waivable: bool = field(default=False, repr=False, compare=False)
    _approvers: tuple[tuple[str, ...], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.verdict not in ("allow", "ask", "deny"):
            raise ConfigurationError(f"a verdict is 'allow', 'ask' or 'deny', not {self.verdict!r}")
        if not isinstance(self.reason, str) or not self.reason:
            raise ConfigurationError(f"a decision's reason must be non-empty text, not {self.reason!r}")
        if not isinstance(self.rule, str | None) or not isinstance(self.message, str | None):
            raise ConfigurationError("a decision's rule and message must be text")
        for name in ("timeout_ms", "max_calls", "approval_ttl_ms"):
            if (value := getattr(self, name)) is not None:
                positive(value, name)

    @classmethod
    def allow(cls, reason: str = "allowed", **details: Unpack[_Details]) -> Self:
        return cls("allow", reason, **details)

    @classmethod
    def ask(cls, reason: str = "approval_required", **details: Unpack[_Details]) -> Self:
        return cls("ask", reason, **details)

    @classmethod
    def deny(cls, reason: str = "denied", **details: Unpack[_Details]) -> Self:
        return cls("deny", reason, **details)


@runtime_checkable
class Policy(Protocol):
    """Anything that decides. If it raises, or returns something else, the call is denied.

    It may also have `text`, which the ledger keeps by its digest.
    """

    def decide(self, request: PolicyRequest) -> Decision: ...


@dataclass(frozen=True, slots=True)
class ToolFacts:
    """What a policy file's conditions are checked against."""

    action_class: ActionClass
    surface: str | None
    server: str | None
    input_schema: Mapping[str, Any]
