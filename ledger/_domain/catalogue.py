"""The closed table of event types. Stored names are looked up here and never imported."""

from ledger._domain import action, approvals, causes, claims, erasure, findings, invocation, limits, policy_text, run
from ledger._domain.event import Event

_KINDS: tuple[type[Event], ...] = (
    run.RunStarted,
    run.RunFinished,
    run.CancelRequested,
    action.ActionStarted,
    action.ActionCompleted,
    action.ActionFailed,
    invocation.ToolRequested,
    invocation.ToolEscalated,
    invocation.ToolApproved,
    invocation.ToolAuthorized,
    invocation.ToolDenied,
    invocation.ToolStarted,
    invocation.ToolReplayed,
    invocation.ToolSucceeded,
    invocation.ToolFailed,
    invocation.ToolTimedOut,
    invocation.ToolCancelled,
    invocation.ToolLateOutcome,
    invocation.ToolResolved,
    invocation.ToolCorrected,
    invocation.ToolLinked,
    approvals.ApprovalExtended,
    approvals.ApprovalRevoked,
    causes.CauseRecorded,
    causes.StepMoved,
    causes.GoalJudged,
    causes.EvaluationRecorded,
    findings.CheckRecorded,
    findings.ChangeRecorded,
    findings.ArtifactRecorded,
    claims.KeyClaimed,
    claims.CallCounted,
    claims.SourceClaimed,
    limits.LimitCharged,
    limits.LimitCorrected,
    policy_text.PolicyRecorded,
    erasure.HoldPlaced,
    erasure.HoldLifted,
    erasure.ErasureRecorded,
)

EVENT_TYPES: dict[str, type[Event]] = {kind.model_fields["type"].default: kind for kind in _KINDS}
