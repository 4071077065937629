"""Govern an agent's tool calls, and keep a durable record of them. `projections` reads that record."""

from ledger._lazy import attach as _attach

# Type checkers and editors read the same names from __init__.pyi.
__getattr__, __dir__, __all__ = _attach(
    __name__,
    {
        "_domain.event": "Event",
        "_domain.result": "Failure Result",
        "_errors": "ConfigurationError IllegalTransitionError LedgerError NotActionableError OutcomeNotRecorded "
        "StoreError ToolError UnknownIdError",
        "_tools.context": "ToolContext",
        "_executor.intent": "ActionIntent ToolRequest",
        "_gate.journal": "Observer",
        "_tools.options": "Compensation Doubt Retry ToolOptions",
        "_tools.tool": "Tool tool",
        "_api.action": "Action",
        "_api.causes": "Cause Goal PlanStep",
        "_api.ledger": "Ledger",
        "_api.run": "Run",
        "_importers.report": "ImportReport",
        "_importers.session": "import_logs",
        "_policy.grants": "Grants",
        "_policy.protocol": "Decision Policy PolicyRequest",
        "_policy.rules": "Rules",
        "_proof.checkpoint": "Checkpoint",
        "_proof.erasure": "Erasure",
        "_proof.errors": "ProofError",
        "_content.redaction": "Redaction",
    },
)
