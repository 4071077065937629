"""The published JSON Schemas, made from the models. `scripts/reference` writes them anew."""

import json
from dataclasses import is_dataclass
from typing import get_args

from pydantic import ConfigDict, TypeAdapter, create_model, with_config
from pydantic.json_schema import GenerateJsonSchema

import projections
from ledger import Erasure, ImportReport
from ledger._cli import results
from ledger._cli.views.doctor import Diagnosis
from ledger._domain.findings import CheckStatus
from ledger._domain.result import Effect, Status
from projections._custody import Hold, Retention
from projections._history.fold import RunStatus
from projections._policy.explanation import Explanation, PastDecision
from projections._policy.replay import Replay
from tests.support import ROOT

FOLDER = ROOT / "docs/schemas"
_WITHOUT_TEXT = {name: (one.annotation, one) for name, one in Explanation.model_fields.items() if name != "text"}
# For each schema, the command line that prints it when given --json, and its model.
# event.schema.json is written by hand: it describes stored envelopes, and no model.
SHAPES = {
    "import": ("import", ImportReport),
    "runs": ("runs", list[projections.RunSummary]),
    "receipt": ("receipt", projections.Receipt),
    "chain": ("chain", projections.Chain),
    "metrics": ("metrics", projections.Metrics),
    "comparison": ("metrics --by NAME", projections.Comparison),
    "tools": ("tools", list[projections.ToolUse]),
    "events": ("events", None),
    "search": ("search", list[projections.SearchHit]),
    "timeline": ("timeline", projections.Timeline),
    "changes": ("changes", projections.Changes),
    "touched": ("touched", projections.Touches),
    "secrets": ("secrets", list[projections.RemovedSecret]),
    "claims": ("claims", list[projections.DoubtedClaim]),
    "diff": ("diff", projections.Diff),
    "patterns": ("patterns", list[projections.Pattern]),
    "lessons": ("lessons", projections.Lessons),
    "evaluate": ("evaluate", results.Evaluated),
    "assert": ("assert", projections.Conduct),
    "approvals": ("approvals", list[projections.Approval]),
    "session-approvals": ("approvals --sessions", list[projections.SessionApproval]),
    "policy-check": ("policy check", results.CheckedPolicy),
    "policy-explain": ("policy explain", create_model("Explanation", **_WITHOUT_TEXT)),
    "policy-explain-action": ("policy explain --action ID", PastDecision),
    "policy-replay": ("policy replay", Replay),
    "policy-suggest": ("policy suggest", results.SuggestedPolicy),
    "hook-doctor": ("hook doctor", Diagnosis),
    "token-list": ("token list", list[results.ListedToken]),
    "doubts": ("doubts", list[projections.InDoubt]),
    "undo": ("undo", results.Undone),
    "verify": ("verify", projections.Verification),
    "seal": ("seal", results.Sealed),
    "checkpoint": ("checkpoint", results.Sealed),
    "key": ("key", results.Keys),
    "erase": ("erase", Erasure),
    "subject": ("subject", results.SubjectsAdded),
    "holds": ("hold", list[Hold]),
    "hold": ("hold RUN", results.Held),
    "retention": ("retention", Retention),
    "copy": ("copy", results.EventCount),
    "restore": ("restore", results.Restored),
    "rebuild": ("rebuild", results.EventCount),
    "episode": (None, projections.Episode),
}
# Programs branch on these, so they never grow. Any other set of words may.
CLOSED = [
    *(set(get_args(words)) for words in (Status, Effect, RunStatus, CheckStatus)),
    {"applied", "unknown"},
    {"allowed", "denied", "escalated"},
    {"allow", "ask", "deny"},
    {"achieved", "missed"},
    {"passed", "failed", "unproven"},
    {"intact", "broken", "unanchored", "empty"},
]


class _Published(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False

    def field_is_required(self, field, total):
        return True

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def literal_schema(self, schema):
        words = schema["expected"]
        return {"type": "string", "enum" if set(words) in CLOSED else "examples": list(words)}

    def nullable_schema(self, schema):
        inner = self.generate_inner(schema["schema"])
        if "type" not in inner or "enum" in inner:
            return super().nullable_schema(schema)
        return {**inner, "type": [inner["type"], "null"]}


def generated(name):
    line, shape = SHAPES[name]
    title = f"ledger {line} --json" if line else "One line of ledger export --format episodes"
    schema = _of_model(shape) if shape else _list_of_events()
    schema.pop("title", None)
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"$schema": _Published.schema_dialect, "title": title, **schema, **definitions}


def _of_model(shape):
    for model in filter(is_dataclass, (shape, *get_args(shape))):
        with_config(ConfigDict(use_attribute_docstrings=True))(model)
    return TypeAdapter(shape).json_schema(mode="serialization", schema_generator=_Published)


def _list_of_events():
    event = {key: value for key, value in published("event").items() if key not in ("$schema", "title")}
    return {"type": "array", "items": event}


def published(name):
    return json.loads((FOLDER / f"{name}.schema.json").read_text())


if __name__ == "__main__":
    for name in SHAPES:
        (FOLDER / f"{name}.schema.json").write_text(json.dumps(generated(name), indent=2, ensure_ascii=False) + "\n")
