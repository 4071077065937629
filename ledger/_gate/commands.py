"""What the gate is told, and what it answers. All are plain values: no function, store or lock is among them.

Text and inputs come as they were given. The gate judges the real values, and removes secrets from what it stores.
"""

from typing import Any, Literal, NamedTuple

from ledger._content.reports import Report
from ledger._content.values import Snapshot
from ledger._domain.action import Action, effect_of, may_repeat
from ledger._domain.admission import Deferred, Doubtful
from ledger._domain.causes import CauseKind, StepStatus
from ledger._domain.claims import Marks
from ledger._domain.conversation import Role, Tokens
from ledger._domain.event import Content
from ledger._domain.measurement import Confinement, FileChange, Found, Survey
from ledger._domain.result import ActionClass, Failure, Outcome, Provenance, Result, Verdict
from ledger._domain.run import Reach
from ledger._policy.caution import Proxied

Span = tuple[str | None, str | None]
"""The ids of a trace and a span."""


class Confined(NamedTuple):
    """A tool's `Sandbox`."""

    kind: Confinement
    write: tuple[str, ...] = ()
    read: tuple[str, ...] | None = None
    hide: tuple[str, ...] = ()


class Declared(NamedTuple):
    """What is declared of a tool."""

    action_class: ActionClass
    surface: str | None
    server: str | None
    idempotent: bool
    reconcilable: bool
    digest: str
    secret_fields: frozenset[str]
    target_field: str | None
    timeout_ms: int
    sandbox: Confined | None = None

    @property
    def repeatable(self) -> bool:
        """Even after a call whose outcome is unknown."""
        return may_repeat(effect_of(self.action_class, ["unknown"]), self.idempotent)


class Meaning(NamedTuple):
    """How an input's validated JSON stands to what the tool gets. Finding out runs the tool's validators again."""

    whole: bool
    """It holds all that the input means. A validator may turn two inputs into objects that look alike as JSON."""
    unstable: bool


class Call(NamedTuple):
    """An action's use of a tool, as far as it could be prepared."""

    tool_id: str
    given: Snapshot
    storable: bool = True
    """If not, `given` is only a preview."""
    tool: Declared | None = None
    validated: Snapshot | None = None
    targets: tuple[str, ...] = ()
    idempotency_key: str | None = None
    tool_call_id: str | None = None
    folder: str | None = None
    """The working folder, if a target is relative to it."""
    key_from_input: bool = False
    meaning: Meaning | None = None
    places: dict[str, tuple[str, ...]] | None = None
    """For a server: where each target leads on the caller's machine."""


class Origin(NamedTuple):
    """What an adapter or a compensation adds to an action."""

    observed: bool = False
    """Someone else runs the tool, and tells us how it ended."""
    observe_only: bool = False
    """The policy is asked, but not obeyed."""
    compensates: str | None = None
    source_key: str | None = None
    key: str | None = None
    """The idempotency key, unless the call or its tool has one."""
    source_claim: tuple[str, int] | None = None
    """A stream and a version to claim for the action. If a rival has, `begin` raises `OvertakenError`."""
    cwd: str | None = None
    span: Span | None = None
    judged_as: ActionClass | None = None
    """The class that the policy sees, if it is not the tool's."""
    bash: bool = False
    """The target is a script for a POSIX shell, from which the record may infer what the call does."""
    remarks: tuple[str, ...] = ()
    """Arguments that only explain the call, so that an approval does not depend on them."""
    retry_of: str | None = None
    """An approved request of an earlier run of this session, which this call makes again."""
    proxied: Proxied | None = None
    source_time: str | None = None
    """When it happened, if a hook could tell of it only later."""


DIRECT = Origin()


class Begin(NamedTuple):
    run_id: str
    action_id: str
    call: Call | None = None
    description: str | None = None
    causes: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    origin: Origin = DIRECT
    span: Span = (None, None)
    refusal: Failure | None = None
    """It cannot run, and is only to be recorded."""
    unready: Failure | None = None
    """Why the tool says that it cannot run now."""
    step: Literal["begin", "retry", "resume"] = "begin"
    reach: Reach = "open"
    ticket: str | None = None
    """From `Unclear` or `Doubtful`. It stands for the policy's decision, or before a server for the request's id."""
    request_id: str | None = None
    runner: str | None = None
    """The process that runs the tool, if it is not the gate's."""


class Started(NamedTuple):
    """The start is durable, so the body may run. It must then be settled."""

    action_id: str
    invocation_id: str | None
    attempt: int
    deadline: str | None
    timeout_ms: int
    secrets: tuple[str, ...]
    """Those of the input, which an output or an error may echo."""


class Unclear(NamedTuple):
    """The input must be fingerprinted. Begin again with the call's `meaning`, and this ticket."""

    ticket: str | None


Begun = Started | Result | Deferred | Doubtful | Unclear


class Lapsed(NamedTuple):
    """This request has begun its call, and it is now too late to run it. A client that never heard so abandons it."""

    action_id: str


class Settle(NamedTuple):
    action_id: str
    invocation_id: str | None
    outcome: Outcome
    output: Snapshot | None = None
    secrets: tuple[str, ...] = ()
    reports: tuple[Report, ...] = ()
    retry: bool = False
    """The caller would try again after this failure."""
    late: bool = False
    """The attempt was already settled as timed out or cancelled, and this is how its tool really ended."""
    cleaned: Content | None = None
    """What a client did to the output before it sent it: `redacted`, `converted`, or `truncated` in its place."""


class Settled(NamedTuple):
    result: Result
    """Without the output, which the caller has."""
    open: bool
    """Another attempt is safe. Begin it, or withdraw the action."""


class Measure(NamedTuple):
    """One part of what changed in the folders that an attempt watched."""

    action_id: str
    invocation_id: str
    part: int
    survey: Survey
    changes: tuple[FileChange, ...] = ()
    between: tuple[FileChange, ...] = ()
    """What had changed before it began, while no call was under way."""
    found: Found | None = None
    late: bool = False


class Erasures(NamedTuple):
    through: int
    """The position to ask after next time."""
    run_ids: tuple[str, ...]


class Withdraw(NamedTuple):
    """End a call that waits, for an answer or for its next attempt. With `rejected_by`, it ends as denied."""

    action_id: str
    rejected_by: str | None = None
    reason: str | None = None


class Preview(NamedTuple):
    """What `begin` would make of a call."""

    verdict: Verdict | None
    """The policy's own, before any limit."""
    asks: bool
    """It needs a person's approval."""
    action: Action
    """As it would start."""
    marks: Marks | None
    policy_digest: str | None
    granted: bool = False
    """An approval for the session already covers it."""


class StartRun(NamedTuple):
    agent: str
    agent_version: object = None
    task: str | None = None
    task_key: object = None
    scope: Any = None
    subjects: tuple[str, ...] = ()
    parent: str | None = None
    """The id of a run, or of the action that launched this one."""
    tools: dict[str, str] | None = None
    provenance: Provenance = "enforced"
    runner: str | None = None
    span: Span = (None, None)
    run_id: str | None = None
    """If this run exists, it is the answer. So rivals get the same run."""
    source_key: str | None = None
    """If the run that last claimed this key is open, it is the answer."""
    prompt: str | None = None
    """Recorded with the start, as the run's first goal."""
    leased: bool = False
    """It goes on only while this process, or one that joins it, is alive."""


class RecordCause(NamedTuple):
    run_id: str
    kind: CauseKind
    summary: str
    causes: tuple[str, ...] = ()
    status: StepStatus | None = None
    cause_id: str | None = None
    """If this cause exists, it is the answer."""
    prompted: bool = False


class Message(NamedTuple):
    id: str
    role: Role
    text: str
    thinking: bool = False
    calls: tuple[str, ...] = ()
    follows: str | None = None
    said_in: str | None = None
    """A cause of the run whose summary may hold this text, which is then not stored again."""
    source_time: str | None = None


class Usage(NamedTuple):
    id: str
    model: str | None = None
    provider: str | None = None
    tokens: Tokens | None = None
    duration_us: int | None = None
    source_time: str | None = None


class Details(NamedTuple):
    id: str
    labels: dict[str, str] | None = None
    cwd: str | None = None
    branch: str | None = None
    outside_id: str | None = None
    tools: list[dict[str, Any]] | None = None


class Converse(NamedTuple):
    """The names are those of the events."""

    run_id: str
    messages: tuple[Message, ...] = ()
    usage: tuple[Usage, ...] = ()
    details: tuple[Details, ...] = ()


class ImportedMessage(NamedTuple):
    """The names are those of `message.recorded`."""

    originator_id: str
    run_id: str
    role: Role
    source_time: str | None
    said_in: str | None = None
    span: tuple[int, int] | None = None
    thinking: bool = False
    shaping: bool = False
    calls: tuple[str, ...] | None = None
    follows: str | None = None
    content: Content | None = None


class ImportedRun(NamedTuple):
    """A run as a log tells of it. The names are those of `run.started`."""

    run_id: str
    source_key: str
    source_time: str | None
    agent: str
    agent_version: str | None = None
    task_key: str | None = None
    parent_run_id: str | None = None
    parent_action_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    content: Content | None = None


class ImportedCall(NamedTuple):
    """A call as a log tells of it. The names are those of `action.started`."""

    run_id: str
    source_key: str
    source_time: str | None
    tool_id: str | None
    action_class: ActionClass | None = None
    surface: str | None = None
    server: str | None = None
    causes: tuple[str, ...] | None = None
    tool_call_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    content: Content | None = None
