"""W3C PROV-JSON of the causal chains. Everything that a relation names is declared."""

import sqlite3
from contextlib import closing
from typing import Any, BinaryIO

from ledger._domain.action import ActionStarted
from ledger._domain.causes import CauseRecorded, EvaluationRecorded, GoalJudged
from ledger._domain.event import Event
from ledger._domain.findings import ArtifactRecorded, ChangeRecorded, CheckRecorded
from ledger._domain.ids import derived_id
from ledger._domain.run import RunStarted
from ledger._errors import LedgerError
from projections._exports.lines import json_text
from projections._extract import Extract
from projections._history.fold import said, time_of
from projections._history.people import authenticated

_PREFIXES = {"ledger": "urn:execution-ledger:", "uuid": "urn:uuid:"}
_TOPICS = (
    *("run.started", "cause.recorded", "action.started", "check.recorded", "goal.judged", "evaluation.recorded"),
    *("change.recorded", "artifact.recorded"),
)
_OF_A_CALL = (
    *("description", "action_class", "surface", "target", "decision", "rule", "approved_by", "status", "effect"),
    *("error_code", "failure_layer", "provenance", "tool_call_id", "policy_decision_id", "trace_id", "span_id"),
    *("in_doubt", "same_as", "rejected_by", "resolved_by"),
    *("approval_authenticated", "rejection_authenticated", "resolution_authenticated"),
)
_RELATIONS = {
    "wasInformedBy": ("prov:informed", "prov:informant"),
    "wasAssociatedWith": ("prov:activity", "prov:agent"),
    "wasGeneratedBy": ("prov:entity", "prov:activity"),
    "used": ("prov:activity", "prov:entity"),
}


def write(extract: Extract, file: BinaryIO) -> int:
    # The document groups records by kind and may name each only once, so they are sorted on disk first.
    try:
        with closing(sqlite3.connect("")) as spool:
            graph = _Graph(extract, spool)
            for event in extract.envelopes(*_TOPICS):
                if extract.covers(event):
                    graph.add(event.originator_id)
            return graph.write(file)
    except sqlite3.Error as error:
        raise LedgerError(f"cannot sort the export in the temporary folder: {error}") from error


class _Graph:
    def __init__(self, extract: Extract, spool: sqlite3.Connection) -> None:
        self._extract, self._spool = extract, spool
        self._waiting: list[str] = []
        spool.execute("CREATE TABLE records (section TEXT, id TEXT, body BLOB)")
        spool.execute("CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, record_id: str) -> None:
        """Declare a record and all that led to it. What lies in a run that was not selected is only an id."""
        self._waiting.append(record_id)
        while self._waiting:
            if self._is_new(record_id := self._waiting.pop()):
                first = self._extract.first(record_id)
                if first and self._extract.covers_run(first.run_id):
                    self._declare(first if isinstance(first, ActionStarted) else self._extract.whole(first))
                else:
                    entity = isinstance(first, ChangeRecorded | ArtifactRecorded)
                    self._node("entity" if entity else "activity", record_id, "Elsewhere", {})

    def write(self, file: BinaryIO) -> int:
        file.write(b'{"prefix":' + json_text(_PREFIXES))
        count = 0
        for section in ("agent", "activity", "entity", *_RELATIONS):
            file.write(b',\n"%s":{' % section.encode())
            records = self._spool.execute("SELECT id, body FROM records WHERE section = ? ORDER BY rowid", (section,))
            for number, (name, body) in enumerate(records):
                file.write(b"%s\n%s:%s" % (b"," * bool(number), json_text(name), body))
                count += 1
            file.write(b"}")
        file.write(b"}\n")
        return count

    def _declare(self, event: Event) -> None:
        record_id, run = event.originator_id, self._extract.run(event.run_id)
        kind, label, facts, informants = self._describe(event)
        facts = {f"ledger:{name}": value for name, value in {**facts, "run_id": event.run_id}.items()}
        facts["prov:label"] = label
        if isinstance(event, ChangeRecorded | ArtifactRecorded):
            self._node("entity", record_id, kind, facts)
            self._relate("wasGeneratedBy", record_id, event.action_id or event.run_id)
            return
        facts["prov:startTime"] = time_of(event, run.provenance if run else "imported")
        self._node("activity", record_id, kind, facts)
        for informant in dict.fromkeys(filter(None, informants)):
            entity = isinstance(self._extract.first(informant), ChangeRecorded | ArtifactRecorded)
            self._relate("used" if entity else "wasInformedBy", record_id, informant)
        if run and isinstance(event, RunStarted | ActionStarted | CauseRecorded):
            agent_id = derived_id("agent", run.agent, run.agent_version or "")
            if self._is_new(agent_id):
                self._node("agent", agent_id, "", {"prov:label": run.agent, "ledger:version": run.agent_version})
            self._relate("wasAssociatedWith", record_id, agent_id)

    def _describe(self, event: Event) -> tuple[str, Any, dict[str, Any], list[str | None]]:
        """Its type, its label, its other attributes, and what led to it."""
        facts: dict[str, Any]
        causes: list[str | None] = [*(getattr(event, "causes", None) or [event.run_id])]
        match event:
            case RunStarted():
                facts = {"task_key": event.task_key, "provenance": event.provenance}
                facts |= {"policy_digest": event.policy_digest, "agent_authenticated": bool(event.authenticated)}
                return "Run", self._said(event, "task"), facts, [event.parent_action_id or event.parent_run_id]
            case CauseRecorded():
                return event.kind.title().replace("_", ""), self._said(event, "summary"), {}, causes
            case ActionStarted():
                row = self._extract.detail(self._extract.call(event.action_id))
                facts = {"tool": event.tool_id, **{name: getattr(row, name) for name in _OF_A_CALL}}
                facts["inferred"] = " ".join(row.inferred) or None
                return "Action", row.name or row.description, facts, [*causes, *(event.depends_on or ())]
            case CheckRecorded():
                return "Check", self._said(event, "name"), {"status": event.status, "inferred": event.inferred}, causes
            case GoalJudged():
                facts = {"achieved": event.achieved, "score": event.score}
                return "GoalOutcome", self._said(event, "note"), facts, [event.goal_id or event.run_id]
            case EvaluationRecorded():
                facts = {"evaluator": self._said(event, "evaluator"), "score": event.score}
                facts |= {"attributed_to": event.attributed_to, "authenticated": authenticated(event)}
                return (
                    "Evaluation",
                    self._said(event, "note"),
                    facts,
                    [event.action_id or event.run_id, event.attributed_to],
                )
            case ChangeRecorded():
                return "StateChange", self._said(event, "target"), {"change_type": event.change_type}, []
            case ArtifactRecorded():
                facts = {name: self._said(event, name) for name in ("uri", "sha256", "media_type")}
                return "Artifact", self._said(event, "name"), facts, []
        return "Record", event.type, {}, []

    def _said(self, event: Event, key: str) -> Any:
        return said(event, key) if self._extract.selection.content else None

    def _is_new(self, record_id: str) -> bool:
        return self._spool.execute("INSERT OR IGNORE INTO seen VALUES (?)", (record_id,)).rowcount == 1

    def _node(self, section: str, record_id: str, kind: str, facts: dict[str, Any]) -> None:
        body = {"prov:type": {"$": f"ledger:{kind}" if kind else "prov:SoftwareAgent", "type": "prov:QUALIFIED_NAME"}}
        self._keep(section, f"uuid:{record_id}", body | {k: v for k, v in facts.items() if v is not None})

    def _relate(self, relation: str, subject: str, other: str) -> None:
        body = dict(zip(_RELATIONS[relation], (f"uuid:{subject}", f"uuid:{other}"), strict=True))
        self._keep(relation, f"_:{derived_id(relation, subject, other)}", body)
        self._waiting.append(other)

    def _keep(self, section: str, name: str, body: dict[str, Any]) -> None:
        self._spool.execute("INSERT INTO records VALUES (?, ?, ?)", (section, name, json_text(body)))
