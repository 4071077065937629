"""The result that a call's record gives to someone who asks again."""

from ledger._domain.call import Call
from ledger._domain.invocation import ToolLateOutcome, ToolResolved
from ledger._domain.result import Failure, Result, Status
from ledger._executor.contracts import HintedOutput
from ledger._executor.tool_spec import ToolSpec


def in_progress(call: Call) -> Failure:
    return Failure("in_progress", f"action {call.id} is still running", "actionability")


def in_doubt(call: Call) -> Failure:
    message = f"the effect of action {call.id} is unknown; settle it with `ledger resolve` before trying again"
    return Failure("in_doubt", message, "actionability")


def recorded_result(call: Call, tool: ToolSpec | None, now: str) -> Result:
    status: Status = call.status(now)
    failure, answer, attempt = call.failure(now), call.answer, call.latest
    late = attempt.find(ToolLateOutcome) if attempt else None
    confirmed = attempt is not None and attempt.find(ToolResolved) is not None and call.effect == "applied"
    if confirmed or (late and late.status == "succeeded"):
        # The record keeps its status. The caller's question is whether the work is done, and it is.
        status, failure = "succeeded", None
    elif status == "running":
        status, failure = "failed", in_progress(call)
    elif status == "unknown":
        crashed = Failure("execution_failed", f"action {call.id} was interrupted, and had no effect", "tool")
        status, failure = "failed", in_doubt(call) if call.effect == "unknown" else crashed
    output = answer.said("output") if answer and status == "succeeded" else None
    partial = bool(answer and (answer.erased or answer.said("redacted") or answer.said("truncated")))
    if output is not None and not partial and tool and isinstance(tool.output, HintedOutput):
        output = tool.output.restore(output)
    return Result(
        status=status,
        effect=call.effect,
        action_id=call.id,
        invocation_id=attempt.id if attempt else None,
        output=output,
        error=failure,
        replayed=answer is not None or confirmed or call.replay_of is not None,
        output_redacted=partial,
    )
