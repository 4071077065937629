"""What the formats for training share: whole runs as chats, with erased ones left out."""

from collections.abc import Iterator
from typing import Any

from projections._extract import Extract
from projections._history.fold import History

Line = dict[str, Any]


def whole_runs(extract: Extract) -> Iterator[History]:
    erased = 0
    for history in extract.histories():
        if history.erased:
            erased += 1
        else:
            yield history
    if erased:
        extract.notes.append(f"runs left out because they are erased: {erased:,}")


def with_tools(line: Line, history: History) -> Line:
    """Add the tools that were on offer, where their schemas are known."""
    known = [tool for tool in history.details.get("tools", ()) if "parameters" in tool]
    return line | ({"tools": [{"type": "function", "function": tool} for tool in known]} if known else {})
