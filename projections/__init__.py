"""The read side. Each function takes a `Ledger`, a path or a URL, and answers from the log as it is now."""

from ledger._lazy import attach as _attach

# Type checkers and editors read the same names from __init__.pyi.
__getattr__, __dir__, __all__ = _attach(
    __name__,
    {
        "_chain.build": "Chain chain",
        "_chain.nodes": "ChainNode",
        "_conduct": "Conduct Finding conduct",
        "_diff.build": "diff",
        "_diff.model": "CheckChange ComparedCall ComparedRun Diff DiffRow FieldChange",
        "_episodes.build": "Episode EpisodeStep StepAction StepResult episodes",
        "_episodes.feed": "Feed",
        "_evaluation": "Evaluation",
        "_events": "events",
        "_index.writing": "rebuild",
        "_metrics.build": "metrics",
        "_metrics.model": "ActionCounts Breakdown GoalCounts Latency Metrics TimeBucket ToolCounts",
        "_oversight": "Approval InDoubt approvals doubts",
        "_receipt.build": "receipt",
        "_receipt.model": "Agent Artifact Attempt ChangedTool Check GoalOutcome Outcome PlainAction Receipt "
        "Recovered Recovery StateChange Task ToolCall Unsettled",
        "_runs": "RunSummary runs",
        "_timeline.build": "Timeline TimelineEntry timeline",
        "_touched": "Touch Touches touched",
        "_verify": "Problem Verification verify verify_bundle",
    },
)
