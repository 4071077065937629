"""Which runs are trials of one task."""

from hashlib import sha256

from ledger._domain.run import RunStarted
from projections._history.conversation import Spoken, conversation
from projections._history.fold import History


def task_of(started: RunStarted) -> str | None:
    """By its key, or else by its text. That needs the event's content."""
    if started.task_key is not None:
        return f"key {started.task_key}"
    return _by_text(started.said("task"))


def asked_of(history: History) -> str | None:
    """For a run that names no task: what its user said first."""
    spoken = (part for part in conversation(history) if isinstance(part, Spoken))
    return _by_text(next((part.text for part in spoken if part.role == "user"), None))


def _by_text(task: str | None) -> str | None:
    return f"text {sha256(' '.join(task.split()).encode()).hexdigest()[:32]}" if task else None
