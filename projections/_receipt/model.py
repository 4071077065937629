"""The shape of a receipt."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from ledger._domain.findings import CheckStatus
from ledger._domain.measurement import Confinement
from ledger._domain.result import ActionClass, Effect, Layer, Provenance, Status
from projections._cost import Usage
from projections._history.fold import RunStatus
from projections._view import Drawn, View


class Agent(View):
    name: str
    version: str | None
    authenticated: bool
    """A server checked that whoever started the run holds this agent's token."""


class Task(View):
    summary: str | None
    scope: Any
    key: str | None


class Attempt(View):
    invocation_id: str
    status: Status
    error_code: str | None
    duration_ms: float | None


class SandboxFolders(View):
    """The lists are empty once they are erased."""

    write: list[str]
    read: list[str] | None
    """Null if reading was not limited to some folders."""
    hide: list[str]


class Measurement(View):
    """What was compared before and after a call. A list has its first few paths, and is empty once it is erased."""

    folders: list[str]
    ignored: list[str]
    """A folder ends with a slash, and counts once."""
    ignored_count: int
    unread: list[str]
    """Too large or not readable. A change to such a file is told by its size and times alone."""
    unread_count: int
    subfolders: list[str]
    """Folders that the call made, removed or gave another mode."""
    subfolders_count: int
    trouble: str | None
    """Why the folders could not be compared."""
    late: bool
    """Nobody saw the call end, so the folders were compared some time afterwards."""
    conclusive: bool
    """It could change nothing else, as in an offline sandbox, so its `effect` follows from the measurement."""


class MeasuredChange(View):
    """As a measured row of a receipt's `state_changes`."""

    type: str
    target: str | None
    folder: str | None
    before_sha256: str | None
    after_sha256: str | None
    shared_with: list[str]


class ToolCall(View):
    name: str
    server: str | None
    action_class: ActionClass | None
    """Null if the tool declared none, which counts as a write."""
    surface: str | None
    target: str | None
    """All of `targets`, joined by a comma and a space."""
    targets: list[str]
    decision: Literal["allowed", "denied", "escalated"] | None
    """Null where no policy saw the call. For an imported call it is only what the source reported."""
    reason: str | None
    """The decision's reason code."""
    rule: str | None
    approved_by: str | None
    rejected_by: str | None
    status: Status
    effect: Effect
    error_code: str | None
    error_message: str | None
    """A receipt keeps its first 500 characters."""
    failure_layer: Layer | None
    attempts: list[Attempt]
    late_status: Status | None
    """How the tool ended after its caller had stopped waiting."""
    resolved_by: str | None
    replay_of: str | None
    """The tool did not run: the caller got the result of this earlier action."""
    compensates: str | None
    compensated_by: str | None
    provenance: Provenance
    observe_only: bool
    """The call went ahead whatever the policy said."""
    unenforced_verdict: Literal["allow", "ask", "deny"] | None
    """What the policy would have said of an observe-only call, in the words of a policy file."""
    erased: bool
    started_at: str | None
    duration_ms: float | None
    """The sum over the attempts whose duration was measured."""
    action_id: str
    invocation_id: str | None
    run_id: str
    trace_id: str | None
    span_id: str | None
    tool_call_id: str | None
    policy_decision_id: str | None
    artifact_id: str | None
    """The first artifact that the call produced. The receipt's `artifacts` has them all."""
    in_doubt: bool
    """A person must find out whether it took effect. Not so if its agent saw how it ended, or if it has `same_as`."""
    inferred: list[str]
    """What the text of a command suggests: `looks`, `network`, `test` or `lint`. With `looks`, `effect` is `none`."""
    inferred_files: list[str]
    """Those that the text of a command suggests it changes, as it names them."""
    cwd: str | None
    corrected: bool
    """Its outcome was first recorded as another."""
    same_as: str | None
    """The action, perhaps of another run, that is the record of this same call. Only that one counts."""
    approval_given_for: str | None
    """The earlier action that the approver was shown, if its approval was carried over to this one."""
    approval_authenticated: bool | None
    """Whether a server took `approved_by` from a credential. Null if there is no such name, or it is erased."""
    rejection_authenticated: bool | None
    """Likewise, of `rejected_by`."""
    resolution_authenticated: bool | None
    """Likewise, of `resolved_by`."""
    sandbox: Confinement | None
    """Its tool ran in this, or not at all."""
    sandbox_folders: SandboxFolders | None
    measurement: Measurement | None
    """Null if it was not watched."""
    resolved_as: Literal["applied", "none"] | None
    """What `resolved_by` said of the effect."""
    resolution_contradicted: bool
    """The tool's own late word, a correction or a measurement has since shown otherwise. `effect` follows that."""


class Intervention(View):
    """Something that was done to a run from outside it. Answers to its calls are on their rows."""

    type: str
    """Its event's: `cancel.requested`, `hold.placed`, `hold.lifted`, `erasure.recorded`, `evaluation.recorded` or
    `approval.revoked`."""
    by: str | None
    authenticated: bool | None
    """Whether a server took `by` from a credential. Null if there is no name, or it is erased."""
    at: str
    action_id: str | None


class PlainAction(View):
    """An action that needed no tool."""

    action_id: str
    description: str | None
    status: Status
    error_code: str | None


class Check(View):
    name: str
    status: CheckStatus
    detail: Any
    checked_at: str | None
    inferred: bool
    """Nobody reported it: it was read from a test run or a linter."""
    action_id: str | None
    """The call that it was inferred from."""
    superseded: bool
    """A later check of the same name in this run counts instead, or its call was corrected or has `same_as`."""


class DoubtedClaim(View):
    """A closing answer says that tests pass, and the record does not bear it out. That is inferred from its wording."""

    run_id: str
    message_id: str
    said_at: str | None
    words: str
    problem: Literal["last_check_failed", "no_test_ran"]
    check: str | None
    """The name of the one that failed."""


class StateChange(View):
    type: str
    """`created`, `modified` or `deleted` if it was measured. Else as it was reported, or the call's action class."""
    target: str | None
    effect: Literal["applied", "unknown"]
    action_id: str | None
    tool: str | None
    compensated_by: str | None
    in_doubt: bool
    """As for its call."""
    inferred: bool
    """The target is a file that the text of a command names. Nobody saw it change."""
    measured: bool
    """Folders were compared, and the target is a whole path. With no `action_id`, it happened between calls."""
    folder: str | None
    """The watched one."""
    before_sha256: str | None
    """Null if it was not measured, there was no file, or that was not read."""
    after_sha256: str | None
    shared_with: list[str]
    """The other actions that were under way. The change belongs to all of them."""


class Artifact(View):
    artifact_id: str
    action_id: str | None
    name: str | None
    uri: str | None
    sha256: str | None
    media_type: str | None


class GoalOutcome(View):
    goal_id: str
    summary: str | None
    achieved: bool | None
    score: float | None


class ChangedTool(View):
    """A tool whose description or schema is not what it was in the agent's last run, or at the start of this one."""

    name: str
    previous_digest: str
    digest: str
    previous_run_id: str


class Unsettled(View):
    action_id: str
    run_id: str
    tool: str
    needs: Literal["resolve", "approve", "resume", "wait"]


class Recovered(View):
    action_id: str
    tool: str
    how: Literal["retried", "repeated", "compensated", "resolved"]
    by_action_id: str | None
    """The later call that repeated or compensated it."""


class Recovery(View):
    safe_to_resume: bool
    """False while a call of this run or of a descendant is in doubt, awaits an answer, or is running."""
    summary: str
    settle_first: list[Unsettled]
    recovered: list[Recovered]


class Outcome(View):
    status: RunStatus
    recovery: Recovery | None
    """Null for a clean run."""
    achieved: bool | None
    """Whether the task was done, if anyone said. Calls that succeed do not say that."""
    score: float | None
    message: str | None


class ReceiptFields(Drawn):
    """What a `Receipt` holds, which is all that its layouts know of it."""

    receipt_id: str
    run_id: str
    parent_run_id: str | None
    parent_action_id: str | None
    agent: Agent
    task: Task
    provenance: Provenance
    notice: str | None
    """What this receipt cannot vouch for."""
    started_at: str | None
    finished_at: str | None
    last_heard_at: str | None
    """Its agent's last record, or the last renewal of a lease that lapsed. Null if it has finished, or was imported."""
    policy_digest: str | None
    trace_id: str | None
    span_id: str | None
    goals: list[GoalOutcome]
    tools: list[ToolCall]
    actions: list[PlainAction]
    checks: list[Check]
    state_changes: list[StateChange]
    earlier_changes: int
    """How many measured changes by no call are not among them, since they may predate the outermost run here."""
    surfaces: list[str]
    """Those of the calls whose tool started."""
    inferred_surfaces: list[str]
    """Those of `surfaces` that only the text of a command suggests."""
    artifacts: list[Artifact]
    changed_tools: list[ChangedTool]
    outcome: Outcome
    interventions: list[Intervention]
    usage: Usage | None
    """Its own. Null if none is on record."""
    total_usage: Usage | None
    """With that of its descendants."""
    labels: dict[str, str]
    cwd: str | None
    branch: str | None
    outside_id: str | None
    """Its session's own."""
    closing_answer: str | None
    """A receipt keeps its first 500 characters."""
    doubted_claims: list[DoubtedClaim]
    children: Sequence[Self]
