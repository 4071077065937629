"""A place where text was found, or where a secret was removed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from ledger._cli.views.words import styled
from projections._query.ids import short

if TYPE_CHECKING:
    from projections import RemovedSecret, SearchHit


def hit_lines(hit: "SearchHit") -> Iterator[Text]:
    what = f"{hit.role} message" if hit.where == "message" else hit.where
    if hit.action_id:
        what = f"{hit.tool or 'action'} {what}" + f" ({hit.status})" * (hit.status != "succeeded")
    yield styled(f"{_when(hit)}  {hit.agent}  {what}", "bold") + styled(f"  {_ids(hit)}", "dim")
    text, start, end = hit.snippet, hit.match_start, hit.match_end
    yield Text.assemble("  ", styled(text[:start]), styled(text[start:end], "bold yellow"), styled(text[end:]))


def secret_line(secret: "RemovedSecret") -> Text:
    kind = secret.kind.replace("_", " ") + f" ({secret.count} times)" * (secret.count > 1)
    place = f"{secret.tool or secret.event.partition('.')[0]} {secret.field[:200]}"
    return styled(f"{_when(secret)}  {secret.agent}  {kind} in {place}") + styled(f"  {_ids(secret)}", "dim")


def _when(found: "SearchHit | RemovedSecret") -> str:
    return f"{found.time[:10]} {found.time[11:19]}Z" if found.time else f"position {found.position}"


def _ids(found: "SearchHit | RemovedSecret") -> str:
    return f"run {short(found.run_id)}" + (f", action {short(found.action_id)}" if found.action_id else "")
