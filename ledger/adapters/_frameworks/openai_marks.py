"""Our notes in an OpenAI Agents run, which must survive `RunState.to_json`.

The context belongs to the user and the state has no place for metadata. But its table of approvals is saved by key,
and an empty entry under a name that no tool can have decides nothing.
"""

from typing import Any

from agents import RunContextWrapper

from ledger.adapters._frameworks import openai_internals as internals

_PREFIX = "ledger "


def add(context: RunContextWrapper[Any], kind: str, value: str) -> None:
    internals.add_approval_entry(context, f"{_PREFIX}{kind} {value}")


def read(context: RunContextWrapper[Any], kind: str) -> list[str]:
    start = f"{_PREFIX}{kind} "
    keys = [key for key in list(internals.approval_table(context)) if isinstance(key, str)]
    return [key.removeprefix(start) for key in keys if key.startswith(start)]


def take(context: RunContextWrapper[Any], kind: str) -> list[str]:
    found = read(context, kind)
    for value in found:
        internals.approval_table(context).pop(f"{_PREFIX}{kind} {value}", None)
    return found


def put(context: RunContextWrapper[Any], kind: str, *values: str) -> None:
    take(context, kind)
    for value in values:
        add(context, kind, value)
