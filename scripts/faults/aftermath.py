"""After the storm, as an operator would: settle each doubt from the evidence, and finish the jobs that are owed."""

import time
from collections import Counter

import projections
from ledger import _clock as clock
from ledger._domain.action import fold_actions
from ledger._domain.invocation import GRACE_SECONDS
from scripts.faults.evidence import Evidence
from scripts.faults.tools import AGENT, TIMEOUT_MS, open_ledger, tool_of
from scripts.faults.writer import note_answer


def settle(location: str, evidence: Evidence) -> str:
    """Every writer must have ended. Returns a few lines on what was found."""
    with open_ledger(location, evidence) as ledger:
        cut = [call for call in fold_actions(ledger._store.read()).values() if call.ended is None]
        deadline = time.monotonic() + TIMEOUT_MS / 1000 + GRACE_SECONDS + 1
        while time.monotonic() < deadline and any(call.status(clock.now()) == "running" for call in cut):
            time.sleep(0.1)
        doubts, owed = projections.doubts(ledger), evidence.owed.names()
        for doubt in doubts:
            effect = "applied" if doubt.action_id in evidence.effects else "none"
            ledger.resolve(doubt.action_id, effect=effect, by="operator", evidence="the tool's own notes")
        with ledger.run(agent=AGENT) as run:
            for job in owed:
                note_answer(evidence, job, run.execute(tool_of(job), {"job": job}, idempotency_key=job))
        ledger.seal()
        struck = Counter(call.id in evidence.effects for call in cut)
        reconciled = sum(1 for _ in ledger._store.scan(topics=["tool.resolved"])) - len(doubts)
        return (
            f"{ledger._store.head()} events, {len(evidence.answers)} acknowledged calls, "
            f"{len(evidence.effects)} effects, {len(evidence.refusals)} store errors\n"
            f"{struck[False]} calls cut short before their effect and {struck[True]} after it\n"
            f"{reconciled} doubts settled by the writers; {len(doubts)} doubts and {len(owed)} jobs left to the end"
        )
