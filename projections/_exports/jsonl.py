"""The log itself, one event a line. It needs no knowledge of an event's type, so nothing is passed over."""

from typing import Any, BinaryIO

import orjson

from ledger._errors import StoreError
from ledger._store.mapper import Stored
from projections._exports.lines import write_lines
from projections._extract import Extract


def write(extract: Extract, file: BinaryIO) -> int:
    rows = extract.rows(content=extract.selection.content)
    return write_lines(filter(None, (_line(extract, row) for row in rows)), file)


def _line(extract: Extract, row: Stored) -> dict[str, Any] | None:
    try:
        return _if_covered(extract, row)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise StoreError(f"the event at position {row.id} is damaged; run `ledger verify`") from error


def _if_covered(extract: Extract, row: Stored) -> dict[str, Any] | None:
    event: dict[str, Any] = orjson.loads(row.state)
    if not (
        extract.covers_run(event.get("run_id"))
        and extract.covers_tool(event.get("tool_id"), event.get("action_id"))
        and extract.covers_time(event["type"], event.get("source_time"), event["timestamp"], event.get("run_id"))
    ):
        return None
    if extract.selection.content:
        event["content"] = None if row.content is None else orjson.loads(row.content)
        event["erased"] = row.content is None and "content_digest" in event
        if row.content is not None:
            # With the salt, a copy could confirm a guess against the digest that outlives an erasure.
            del event["content"]["salt"]
    return {"position": row.id, **event}
