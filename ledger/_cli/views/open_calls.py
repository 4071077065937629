"""Printing a call that waits for a person. Nothing of it is cut or wrapped, since they answer for what they see."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ledger._cli.terminal import plain

if TYPE_CHECKING:
    from projections._oversight import OpenCall


def print_open_call(call: "OpenCall", state: str, details: Mapping[str, object]) -> None:
    print(f"{call.action_id}  {plain(call.tool)}  {plain(state)}")
    rows: list[tuple[str, object]] = [("agent", call.agent), ("run", call.run_id), ("task", call.task)]
    rows += [("server", call.server), *(("target", target) for target in call.targets), ("folder", call.cwd)]
    rows += [("key", call.idempotency_key), *details.items()]
    for name, value in rows:
        if value is not None:
            print(f"  {name:<8} {plain(value)}")
    shown = "[erased]" if call.erased else json.dumps(call.input, indent=2, ensure_ascii=False)
    print("  input    " + plain(shown, lines=True).replace("\n", "\n" + " " * 11))
    if call.redacted:
        print("  note     secrets were removed from this record, and the tool gets the real values")
    print()
