"""Judging how a tool ended: its status, its effect, and what of it can be stored. This never raises."""

import hashlib
from typing import Any, NamedTuple

import orjson

from ledger._content.redaction import Redactor
from ledger._content.values import MAX_BYTES, NotStorableError, Snapshot, snapshot
from ledger._domain.event import Content
from ledger._domain.result import Effect, Ending, Failure
from ledger._domain.text import describe, label
from ledger._errors import ToolError
from ledger._executor.contracts import BreachError
from ledger._executor.jobs import Job, NotStartedError
from ledger._executor.plan import ActionPlan
from ledger._executor.supervision import Stop

LARGEST_OUTPUT = 1024 * 1024 * 1024
_HEAD_BYTES = 64 * 1024


class Outcome(NamedTuple):
    status: Ending
    effect: Effect
    """If the tool writes."""
    content: Content
    output: Any = None
    failure: Failure | None = None

    def fields(self, action_class: str | None) -> dict[str, Any]:
        """Those that an outcome event and a late one share."""
        if self.failure:
            self.content["message"] = self.failure.message
        return {
            "effect": "none" if action_class == "read" else self.effect,
            "error_code": self.failure and self.failure.code,
            "content": self.content,
        }


def outcome_of(plan: ActionPlan, job: Job) -> Outcome:
    """Of a job that has ended."""
    return returned(plan, job.value) if job.error is None else raised(plan, job.error)


def returned(plan: ActionPlan, value: Any) -> Outcome:
    # The tool finished, so whatever is wrong with its output, its effect was applied.
    try:
        frozen = snapshot(value, max_bytes=LARGEST_OUTPUT)
    except NotStorableError as error:
        failure = Failure("output_not_serializable", plan.clean(error.explain("output")), "output")
        return Outcome("failed", "applied", {}, None, failure)
    content = output_content(plan.services.redaction, frozen, plan.secrets)
    try:
        if plan.intent.tool and plan.tool.output:
            plan.tool.output.check(value, frozen)
    except BreachError as error:
        return Outcome("failed", "applied", content, None, Failure("output_invalid", plan.clean(str(error)), "output"))
    return Outcome("succeeded", "applied", content, value)


def output_content(redaction: Redactor, frozen: Snapshot, secrets: set[str]) -> Content:
    """An output as it is stored. Past the size limit, that is its digest, its size and its first part."""
    if frozen.json == b"null":
        return {}
    output, redacted = redaction.value(frozen, secrets)
    content: Content = {"redacted": True} if redacted else {}
    if len(frozen.json) <= MAX_BYTES:
        content["output"] = output
    else:
        json = orjson.dumps(output) if redacted else frozen.json
        head = json[:_HEAD_BYTES].decode(errors="ignore")
        content["truncated"] = {"sha256": hashlib.sha256(json).hexdigest(), "bytes": len(json), "head": head}
    return content


def raised(plan: ActionPlan, error: BaseException) -> Outcome:
    code, message = "execution_failed", describe(error)
    effect: Effect = "none" if isinstance(error, NotStartedError) else "unknown"
    # A subclass may have skipped the checks of ToolError's constructor.
    if isinstance(error, ToolError) and getattr(error, "effect", None) in ("none", "applied", "unknown"):
        effect = error.effect
        if isinstance(getattr(error, "code", None), str):
            code = label(plan.clean(error.code))
            message = error.message if isinstance(getattr(error, "message", None), str) else message
    return Outcome("failed", effect, {}, None, Failure(code, plan.clean(message), "tool"))


def stopped(stop: Stop, timeout_ms: int, effect: Effect = "unknown") -> Outcome:
    if stop == "timed_out":
        return Outcome(stop, effect, {}, None, Failure(stop, f"no result within {timeout_ms} ms", "timeout"))
    return Outcome(stop, effect, {}, None, Failure(stop, "the call was cancelled", "cancellation"))
