"""The read side. Each function takes a `Ledger`, a path or a URL, and answers from the log as it is now."""

from ledger._lazy import attach as _attach

# Type checkers and editors read the same names from __init__.pyi.
__getattr__, __dir__, __all__ = _attach(
    __name__,
    {
        "_chain.build": "Chain chain",
        "_conduct": "conduct",
        "_diff.build": "diff",
        "_episodes.build": "Episode episodes",
        "_episodes.feed": "Feed",
        "_events": "events",
        "_index.writing": "rebuild",
        "_metrics.build": "metrics",
        "_metrics.model": "Metrics",
        "_oversight": "approvals doubts",
        "_receipt.build": "receipt",
        "_receipt.model": "Receipt",
        "_runs": "RunSummary runs",
        "_timeline.build": "timeline",
        "_touched": "touched",
        "_verify": "verify",
    },
)
