"""The newest prompt that an agent answered in a folder, by its own logs. Working hooks have heard of it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ledger._domain.times import stamp
from ledger.adapters._hooks.places import home
from ledger.adapters._hooks.settings import table

_LONGEST_FOLDER_NAME = 200
"""Claude Code cuts a longer name of a project's logs, and adds a hash."""


class Prompt(NamedTuple):
    session_id: str
    time: str
    log: Path


def last_prompt(vendor: str, folder: Path) -> Prompt | None:
    if vendor == "codex":
        logs, find = home(vendor).glob("sessions/*/*/*/rollout-*.jsonl"), _in_rollout
    else:
        # It counts as JavaScript does, where a character beyond the first plane is two.
        name = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", str(folder))
        name = f"{name[:_LONGEST_FOLDER_NAME]}*" if len(name) > _LONGEST_FOLDER_NAME else name
        logs, find = home(vendor).glob(f"projects/{name}/*.jsonl"), _in_transcript
    for log in sorted(logs, key=changed_at, reverse=True):
        with suppress(OSError, ValueError, OverflowError), log.open("rb") as lines:
            session_id, time = find(_records(lines), str(folder))
            if isinstance(session_id, str) and isinstance(time, str):
                return Prompt(session_id, stamp(datetime.fromisoformat(time)), log)
    return None


def changed_at(path: Path) -> str:
    """The stamp of a file's last change. A missing file's comes before any other."""
    with suppress(OSError):
        return stamp(datetime.fromtimestamp(path.stat().st_mtime).astimezone())
    return ""


def _records(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def _in_rollout(records: Iterator[dict[str, Any]], folder: str) -> tuple[Any, Any]:
    session, time = table(next(records, {}), "payload"), None
    if session.get("cwd") != folder or "subagent" in table(session, "source"):
        return None, None
    for record in records:
        said = table(record, "payload")
        if said.get("type") == "user_message" or table(said, "item").get("type") == "UserMessage":
            time = record.get("timestamp")
    return session.get("id"), time


def _in_transcript(records: Iterator[dict[str, Any]], folder: str) -> tuple[Any, Any]:
    asked: dict[str, Any] = {}
    answered, started_in = asked, None
    for record in records:
        started_in = started_in or record.get("cwd")
        if started_in and started_in != folder:
            break
        if record.get("type") == "assistant":
            answered = asked
        elif record.get("type") == "user" and not any(map(record.get, ("isMeta", "isCompactSummary", "isSidechain"))):
            # What is in angle brackets is the program's own, and may have fired no hook.
            text = table(record, "message").get("content")
            asked = record if isinstance(text, str) and not text.startswith("<") else asked
    return answered.get("sessionId"), answered.get("timestamp")
