"""Deciding a run's first event."""

from collections.abc import Iterable
from typing import Any

from ledger import _clock as clock
from ledger._domain.action import ActionStarted
from ledger._domain.arguments import required_text
from ledger._domain.run import RunStarted
from ledger._domain.text import label
from ledger._errors import ConfigurationError, UnknownIdError
from ledger._executor import runner
from ledger._executor.intent import ids_of
from ledger._executor.services import Services
from ledger._executor.tracing import current_span


def run_started(
    services: Services,
    *,
    agent: str,
    agent_version: object = None,
    task: str | None = None,
    task_key: object = None,
    scope: Any = None,
    subjects: Iterable[str] = (),
    parent: Any = None,
    **envelope: Any,
) -> RunStarted:
    """`envelope` is for adapters, which know such things as the provenance and the source's key."""
    if task is not None and not isinstance(task, str):
        raise ConfigurationError(f"a run's task must be text, not {task!r}")
    named = [subjects] if isinstance(subjects, str) else list(subjects or ())
    people = list(dict.fromkeys(required_text(subject, "a subject") for subject in named))
    run_id, (trace_id, span_id) = clock.new_id(), current_span()
    fields = {
        "tools": {tool.id: tool.digest for tool in services.registry.tools.values()} or None,
        "runner": runner.identity(),
        "trace_id": trace_id,
        "span_id": span_id,
        **_parentage(services, parent),
        **envelope,
    }
    return RunStarted(
        originator_id=run_id,
        run_id=run_id,
        agent=label(required_text(agent, "a run's agent")),
        agent_version=None if agent_version is None else label(str(agent_version)),
        task_key=None if task_key is None else label(str(task_key)),
        policy_digest=services.policy_digest,
        subject_keys=tuple(services.store.blind("subject", subject) for subject in people) or None,
        content=services.redaction.content(task=task, scope=scope, subjects=people or None),
        timestamp=clock.now(),
        **fields,
    )


def _parentage(services: Services, parent: Any) -> dict[str, Any]:
    if parent is None:
        return {}
    ids = ids_of(parent, "parent")
    first = services.store.stream(ids[0])[:1] if len(ids) == 1 else []
    match first:
        case [RunStarted() as run]:
            return {"parent_run_id": run.run_id}
        case [ActionStarted() as action]:
            return {"parent_run_id": action.run_id, "parent_action_id": action.originator_id}
    raise UnknownIdError(f"the parent {', '.join(ids)} is neither a run nor an action of this ledger")
