"""A run's page as one file, which has no script and asks for nothing."""

from base64 import b64encode
from collections import defaultdict
from hashlib import sha256
from typing import BinaryIO

from ledger._domain.event import Event
from projections._extract import Extract
from projections._history.fold import load
from projections._html.call_view import section
from projections._html.rendering import STATIC, STYLES, render
from projections._html.run_view import read, run_view
from projections._learning.misses import Misses

MOST_DETAILS = 300


def write(extract: Extract, file: BinaryIO) -> int:
    assert extract.selection.run_id
    history = load(extract.store, extract.selection.run_id, through=extract.head)
    view = run_view(extract.store, read(extract.store, history, extract.now), size=extract.head)
    view["findings"] = Misses(extract.store, extract.head).findings(history)
    lines = view["table"].items
    # If not all fit, those that went wrong or needed a person matter most.
    ranked = sorted(lines, key=lambda line: line.call.status == "succeeded" and line.call.decision != "escalated")
    chosen = sorted(ranked[:MOST_DETAILS], key=lambda line: line.number)
    if len(chosen) < len(lines):
        extract.notes.append(f"the file lists all {len(lines):,} calls, with the input and output of {len(chosen)}")
    events: dict[str | None, list[Event]] = defaultdict(list)
    for member in history.family():
        for event in member.events:
            events[getattr(event, "action_id", None)].append(event)
    details = {
        action_id: {"number": line.number, **section(line.history.calls[action_id], events[action_id], line.history)}
        for line in chosen
        for action_id in [line.call.action_id]
    }
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in STYLES)
    digest = b64encode(sha256(style.encode()).digest()).decode()
    page = render("run.html", exported=extract.now, details=details, style=style, style_digest=digest, **view)
    file.write(page.encode())
    return 1
