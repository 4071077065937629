"""Where secrets were removed. Their values were never stored, so the kind is read from what stands around the mask."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from ledger._content.scanning import MASK
from ledger._content.scanning.names import words_of
from ledger._domain.event import Event
from ledger._store.mapper import decode
from projections._extract import Extract, select
from projections._history.fold import time_of
from projections._query.arguments import bound
from projections._query.ids import RunId
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._search.candidates import Candidates, Wanted
from projections._search.entries import SECRET
from projections._view import View

Kind = Literal[
    "password",
    "private_key",
    "api_key",
    "token",
    "cookie",
    "authorization",
    "url_login",
    "webhook",
    "secret",
    "unknown",
]

_NAMED: dict[Kind, str] = {
    "private_key": r"priv(?:ate)? ?key",
    "password": r"pass ?(?:word|wd|phrase|code)|\b(?:pass|pwd?)\b",
    "token": r"token|bearer|\bjwt\b|\bpat\b",
    "api_key": r"keys?\b|appid",
    "cookie": r"cookie|sess(?:ion)? ?id",
    "authorization": r"\bauth(?:orization)?\b|\bbasic\b",
    "secret": r"secret|cred|\bsig|\bsalt|\bpsk",
}
"""The first that fits the words of a name decides."""
_FOLLOWING: dict[Kind, str] = {
    "private_key": r"PRIVATE KEY[A-Z ]*-----[^a-z]*",
    "webhook": r"(?i:hooks\.slack\.com|/api/webhooks|/incomingwebhook)/[\w/]*",
    "url_login": r"://(?:[^\s/@]*:)?",
    "password": r"(?:(?i:identified by|securestring)|\s-p|\s(?:-u|--user) ?(?:\S+:)?) ?['\"]?|\$\w+\$[\w./=,+$]*",
}
"""What such a secret comes straight after."""
_NAME_BEFORE = re.compile(r"([A-Za-z][\w.-]*)(?:[\s\"'`\\\]:=>(*]|\b(?:is|str|string)\b)*\Z")
_AROUND = 100
_FLAGGED = ("input", "output")
"""Beside these, the content says whether anything was removed."""
_COPIES = ("arguments", "targets", "files")


class RemovedSecret(View):
    """The secrets of one kind that were removed from one field."""

    run_id: str
    agent: str
    action_id: str | None
    tool: str | None
    event: str
    """The type of the event."""
    field: str
    """A path into its content, such as `input.headers.Authorization`."""
    kind: Kind
    """Inferred from the field's name and the text before the mask."""
    count: int
    time: str | None
    position: int


@served
def secrets(
    source: Source,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    tool: str | None = None,
    labels: Labels = None,
    since: Time = None,
    until: Time = None,
    limit: int | None = None,
) -> list[RemovedSecret]:
    """Where secrets were removed, the last recorded first."""
    limit = bound(limit, "limit")
    with opened(source, "write") as store:
        selection = select(store, run=run, agent=agent, tool=tool, labels=labels, since=since, until=until)
        return list(islice(_removed(Extract(store, selection)), limit))


def _removed(extract: Extract) -> Iterator[RemovedSecret]:
    for row in Candidates(extract).rows(None, Wanted([SECRET])):
        event = decode(row.state, row.content, row.id) if MASK.encode() in (row.content or b"") else None
        if event is None or not (run := extract.run(event.run_id)) or not extract.covers(event):
            continue
        for (field, kind), count in Counter(_masks_of(event)).items():
            yield RemovedSecret(
                run_id=run.run_id,
                agent=run.agent,
                action_id=getattr(event, "action_id", None),
                tool=getattr(event, "tool_id", None),
                event=event.type,
                field=field,
                kind=kind,
                count=count,
                time=time_of(event, run.provenance),
                position=row.id,
            )


def _masks_of(event: Event) -> list[tuple[str, Kind]]:
    """A file that merely holds the mask's text had nothing removed, and a target only repeats the input."""
    content = event.content or {}
    if any(key in content for key in _FLAGGED) and not content.get("redacted"):
        content = {key: value for key, value in content.items() if key not in (*_FLAGGED, *_COPIES)}
    found = {key: list(_masks(value, key, key)) for key, value in content.items()}
    return [mask for key, masks in found.items() if not (key in _COPIES and found.get("input")) for mask in masks]


def _masks(value: Any, field: str, name: str) -> Iterator[tuple[str, Kind]]:
    if type(value) is str:
        for mask in re.finditer(re.escape(MASK), value):
            before = value[max(0, mask.start() - _AROUND) : mask.start()]
            yield field, _kind_after(before) or _kind_named(name) or "unknown"
    elif type(value) is dict:
        # As in {"name": "API_KEY", "value": …}.
        label = str(value.get("name") or value.get("key") or name)
        for key, member in value.items():
            yield from _masks(key, field, "")
            yield from _masks(member, f"{field}.{key}", key if _kind_named(key) else label)
    elif type(value) is list:
        for at, item in enumerate(value):
            flag = value[at - 1] if at and type(value[at - 1]) is str and value[at - 1].startswith("-") else name
            yield from _masks(item, f"{field}[{at}]", flag)


def _kind_after(text: str) -> Kind | None:
    for kind, form in _FOLLOWING.items():
        if re.search(rf"(?:{form})\Z", text):
            return kind
    return _kind_named(name[1]) if (name := _NAME_BEFORE.search(text)) else None


def _kind_named(name: str) -> Kind | None:
    words = " ".join(words_of(name[-_AROUND:]))
    return next((kind for kind, form in _NAMED.items() if re.search(form, words)), None)
