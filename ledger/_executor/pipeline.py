"""The one pipeline: resolve → validate input → actionable? → authorize → COMMIT → invoke → validate output → COMMIT.

`ActionPlan.prepare` does the first two stages, `admit` runs to the first commit, and `invoke` to the second.
"""

from ledger._domain.call import Call
from ledger._domain.result import Result
from ledger._executor import retries
from ledger._executor.actionability import obstacle
from ledger._executor.admission import admit, refuse
from ledger._executor.draft import Draft
from ledger._executor.invoking import invoke
from ledger._executor.plan import ActionPlan
from ledger._executor.steps import Steps


def perform(plan: ActionPlan) -> Steps[Result]:
    """Take a new action that has a tool through every stage."""
    return (yield from carry_out(plan, (yield from begin(plan))))


def begin(plan: ActionPlan) -> Steps[Result | Call]:
    """The stages up to the first commit. A `Call` has durably started, and its tool may run; a `Result` is final."""
    started = plan.started()
    draft = Draft(Call(started), [started])
    if failure := plan.refusal or (yield from obstacle(plan, started.key_id)):
        return (yield from refuse(plan, draft, failure))
    return (yield from admit(plan, draft))


def carry_out(plan: ActionPlan, admitted: Result | Call) -> Steps[Result]:
    if isinstance(admitted, Result):
        return admitted
    assert plan.intent.tool
    if retry := plan.intent.tool.retry or plan.tool.retry:
        return (yield from retries.persevere(plan, admitted, retry))
    return (yield from invoke(plan, admitted))
