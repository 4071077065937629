"""Recording traces that come a few spans at a time, children before their root.

A run's first event names its agent, task and parent, and only the spans above a call can tell those. So a span is held
in the database until all its ancestors have come, or its trace has gone quiet. It is held without secrets. What stays
of it afterwards has no content, and places the spans that come late or come again.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ledger import _clock as clock
from ledger._api.ledger import Ledger
from ledger._content.values import snapshot
from ledger._domain.times import shifted
from ledger._errors import StoreBusyError
from ledger._gate.batch import Owner
from ledger._importers.exact import escaped
from ledger._importers.formats.otlp import Otlp, digest_of
from ledger._importers.formats.spans import Span
from ledger._importers.session import Attempt, Import
from ledger._store.held_spans import Held, HeldSpans
from ledger._tools.tool_map import ToolMap

QUIET_SECONDS = 300
LONGEST_HOLD_SECONDS = 3600
KEPT_SECONDS = 3600
_SOURCE = "/v1/traces"
_TEXTS = (
    "name",
    "error",
    "agent",
    "service",
    "version",
    "request",
    "reply",
    "call_id",
    "thinking",
    "instructions",
    "model",
    "provider",
)


class Traces:
    """Those of one agent."""

    def __init__(self, ledger: Ledger, tools: ToolMap, owner: Owner) -> None:
        self._ledger, self._tools, self._owner = ledger, tools, owner
        self._held = HeldSpans(ledger._store.database)

    def take(self, spans: Iterable[Span]) -> None:
        """Once this returns, each span is durable. The same span again adds nothing."""
        key = partial(self._ledger._store.blind, "trace", self._owner.name)
        rows = [Held(key(span.trace), span.id, span.parent, span.over, json.dumps(self._clean(span))) for span in spans]
        self._held.add(self._owner.name, clock.now(), rows)
        # Looking only after the commit, one of two servers sees both a child and its root.
        rooted = self._held.rooted({row.trace for row in rows})
        self._record({trace: ready for trace in rooted if (ready := self._ready(trace))})

    def _ready(self, trace: str) -> set[str]:
        """The spans below a root, unless an agent's span still lacks an ancestor. That one may hold the task."""
        parents = self._held.parents(trace)
        placed = _below_a_root(parents)
        adrift = (row for row in self._held.read(trace) if not (row.recorded or row.span in placed))
        waits = len(placed) < len(parents) and any(Span(*json.loads(row.body)).kind for row in adrift)
        return set() if waits else placed

    def give_up_on(self, trace: str) -> None:
        """Record it as it stands, as a file that lacks the rest would be."""
        self._record({trace: self._held.parents(trace)})

    def _clean(self, span: Span) -> Span:
        if not span.kind:
            return _outline(span)
        redactor, secrets = self._ledger._local.redactor, set[str]()
        cleaned: dict[str, Any] = {"digest": digest_of(span), "redacted": []}
        for name in ("arguments", "result"):
            frozen = snapshot(escaped(getattr(span, name), set()), max_bytes=2**31)
            cleaned[name], changed = redactor.value(frozen, secrets)
            cleaned["redacted"] += [name] * changed
        cleaned["tools"] = redactor.value(snapshot(escaped(span.tools, set()), max_bytes=2**31), set())[0]
        cleaned |= {name: redactor.text(text, secrets) for name in _TEXTS if (text := getattr(span, name))}
        if not self._ledger._local.conversing.keeps_messages:
            cleaned |= {"instructions": "", "thinking": "", "reply": ""}
        return span._replace(**cleaned)

    def _record(self, wanted: Mapping[str, Collection[str]]) -> None:
        done: dict[tuple[str, str], Held] = {}

        def feed(attempt: Attempt) -> None:
            reader, digest = Otlp(Path(_SOURCE), attempt.scratch), hashlib.sha256()
            for row in (row for trace, ids in wanted.items() for row in self._held.read(trace) if row.span in ids):
                reader.keep(span := Span(*json.loads(row.body)))
                digest.update(row.body.encode())
                if not row.recorded:
                    done[row.trace, row.span] = row._replace(body=json.dumps(_outline(span)))
            if done:
                attempt.begin_file(_SOURCE, _SOURCE, digest.hexdigest())
                attempt.name_format(reader.name)
                attempt.write(reader.close(), None)
                attempt.end_file()
                attempt.close()

        if not wanted:
            return
        job = Import(self._ledger, self._tools, owner=self._owner)
        job.record(_SOURCE, feed)
        if done and not job.report.files:
            raise StoreBusyError("other requests kept writing the same traces")
        self._held.mark_recorded(clock.now(), done.values())


def overdue(held: HeldSpans) -> list[tuple[str, str]]:
    """The traces that can wait no longer, each with its agent. Old outlines are dropped on the way."""
    now = clock.now()
    held.forget(shifted(now, -KEPT_SECONDS))
    return held.waiting_since(shifted(now, -QUIET_SECONDS), shifted(now, -LONGEST_HOLD_SECONDS))


def _below_a_root(parents: Mapping[str, str | None]) -> set[str]:
    children = defaultdict(list)
    for span, parent in parents.items():
        children[parent].append(span)
    found = children.pop(None, [])
    for span in found:
        found += children.pop(span, ())
    return set(found)


def _outline(span: Span) -> Span:
    error = None if span.error is None else ""
    return Span(*span[:5], "", span.start, span.end, error, None, None, None, digest=span.digest, tokens=span.tokens)
