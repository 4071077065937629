"""The tools of the fault run. They dawdle and fail, on both sides of their effect."""

import asyncio
import random
import time

from ledger import Doubt, Grants, Ledger, ToolContext, ToolError, tool
from ledger._store.location import is_served
from scripts.faults.evidence import Evidence

AGENT = "clerk"
TOOL_IDS = ("pay", "pay_async", "send")
TIMEOUT_MS = 500


def open_ledger(location: str, evidence: Evidence, chance: random.Random | None = None) -> Ledger:
    """`send` has no reconcile function, so its doubts wait for a person. Without `chance`, the tools just work."""

    def delay() -> float:
        if chance is None:
            return 0
        return 1.2 * TIMEOUT_MS / 1000 if chance.random() < 0.005 else chance.uniform(0, 0.01)

    def act(job: str, context: ToolContext) -> None:
        luck = chance.random() if chance else 1
        if luck < 0.03:
            raise ToolError("declined", "nothing was done", effect="none")
        if luck < 0.06:
            raise ConnectionError("the request was lost")
        evidence.effects.add(context.action_id, [job, context.invocation_id])
        if luck < 0.09:
            raise ConnectionError("the reply was lost")

    def look(doubt: Doubt) -> str:
        return "applied" if doubt.action_id in evidence.effects else "none"

    def work(job: str, context: ToolContext) -> str:
        time.sleep(delay())
        act(job, context)
        time.sleep(delay())
        return job

    async def work_async(job: str, context: ToolContext) -> str:
        await asyncio.sleep(delay())
        act(job, context)
        await asyncio.sleep(delay())
        return job

    tools = [
        tool(id="pay", action_class="write", reconcile=look)(work),
        tool(id="pay_async", action_class="write", reconcile=look)(work_async),
        tool(id="send", action_class="write")(work),
    ]
    policy = None if is_served(location) else Grants({AGENT: list(TOOL_IDS)})
    return Ledger(location, tools=tools, policy=policy, timeout_ms=TIMEOUT_MS if chance else 60_000)


def tool_of(job: str) -> str:
    """A job's name ends with its tool's id."""
    return job.rpartition("-")[2]
