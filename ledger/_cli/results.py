"""What `--json` prints where no projection gives the answer. Their schemas are published, so fields are only added."""

from dataclasses import dataclass, field
from typing import Literal, Self

from ledger._domain.actors import Role
from ledger._domain.result import Verdict
from ledger._proof.checkpoint import Checkpoint
from ledger._proof.notes import to_base64


@dataclass(frozen=True)
class Evaluated:
    evaluation_id: str
    subject_id: str
    """The run or action that was evaluated."""


@dataclass(frozen=True)
class CheckedRule:
    id: str
    decision: Verdict


@dataclass(frozen=True)
class CheckedLimit:
    id: str
    decision: Verdict
    max: str
    """A decimal number."""
    window: str | None


@dataclass(frozen=True)
class CheckedPolicy:
    ok: bool
    error: str | None = None
    """Why the file is refused. The lists are then empty."""
    rules: list[CheckedRule] = field(default_factory=list)
    limits: list[CheckedLimit] = field(default_factory=list)
    policy_digest: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SuggestedPolicy:
    policy: str
    """The text of a policy file."""


@dataclass(frozen=True)
class ListedToken:
    name: str
    role: Role
    issued_at: str
    expires_at: str | None
    revoked_at: str | None
    state: Literal["active", "expired", "revoked"]


UndoVerb = Literal["remove", "recreate", "revert"]


@dataclass(frozen=True)
class UndoStep:
    do: UndoVerb
    path: str
    folder: bool


@dataclass(frozen=True)
class Undone:
    dry_run: bool
    restored: bool
    action_id: str | None
    """The undo's own action, if it got that far."""
    steps: list[UndoStep]
    obstacles: list[str]
    """Why the files were not restored."""
    older_than_call: list[str]
    """Files to remove that the call may only have moved there."""
    unmeasured: list[str]
    """The actions that watched no folder, so that nothing of them is undone."""


@dataclass(frozen=True)
class Sealed:
    origin: str
    size: int
    """How many events it covers."""
    root: str
    """Their Merkle root, in base64."""
    checkpoint: str
    """The signed text, which `ledger verify --checkpoint` reads."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(checkpoint.origin, checkpoint.size, to_base64(checkpoint.root), checkpoint.text)


@dataclass(frozen=True)
class Keys:
    key: str
    earlier: list[str]
    """Oldest first."""
    folder: str
    """Where the keys are kept."""


@dataclass(frozen=True)
class SubjectsAdded:
    run_id: str
    added: int
    """How many of the subjects were new to the run."""


@dataclass(frozen=True)
class Held:
    run_id: str
    held: bool
    """False if the hold was lifted."""


@dataclass(frozen=True)
class EventCount:
    events: int


@dataclass(frozen=True)
class Restored:
    events: int
    kept: str | None
    """Where the file that was replaced is now."""
