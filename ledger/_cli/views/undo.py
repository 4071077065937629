"""What an undo would do, did, and left undone."""

from ledger._api.undoing import Undo
from ledger._cli.results import Undone, UndoStep, UndoVerb
from ledger._cli.terminal import complain, plain
from ledger._domain.measurement import FileChange
from ledger._domain.result import Result
from ledger._domain.text import storable
from projections._display.inert import counted

SHOWN = 50


def _verb(step: FileChange) -> UndoVerb:
    return "remove" if step.before is None else "recreate" if step.after is None else "revert"


def listed(undo: Undo, lead: str, most: int | None) -> str:
    if not undo.steps:
        return "Nothing to undo: no measured change is left."
    files = sum(step.type is not None for step in undo.steps)
    counts = {"file": files, "folder": len(undo.steps) - files}
    lines = [f"{lead} {' and '.join(counted(count, noun) for noun, count in counts.items() if count)}."]
    own, strays = {call.id for call in undo.calls}, {*undo.strays}
    for step in undo.steps[:most]:
        others = [one[-8:] for one in step.shared_with if one not in own]
        note = f"  (may also be the work of {', '.join(others)})" * bool(others)
        note += "  (older than the call; if that moved it here, it has no other copy)" * (step.path in strays)
        lines.append(f"  {_verb(step):<9}{plain(step.path)}{'/' * (step.type is None)}{note}")
    if most and len(undo.steps) > most:
        lines.append(f"  and {len(undo.steps) - most:,} more")
    return "\n".join(lines)


def warn(undo: Undo, result: Result | None) -> None:
    for obstacle in undo.obstacles[:SHOWN]:
        complain(plain(obstacle))
    if undo.obstacles:
        more = len(undo.obstacles) - SHOWN
        complain(f"and {more:,} more; " * (more > 0) + "nothing was undone")
    elif result and result.error:
        complain(
            f"{plain(result.error.message)}; "
            + ("run this again to go on" if result.effect != "none" else "nothing was undone")
        )
    elif result and result.status == "pending":
        complain("nobody approved it in time; nothing was undone")
    elif result:
        for folder in result.output["folders_left"]:
            complain(f"{plain(folder)}/ stays, since it holds files that are ignored or came later")
        if undo.strays:
            gone = plain(undo.strays[0]) + f" and {len(undo.strays) - 1:,} more" * (len(undo.strays) > 1)
            complain(f"the call may only have moved {gone} here; to get it back: ledger undo {result.action_id}")
    for call in undo.calls if undo.steps else ():
        if any(attempt.measured and attempt.measured.late for attempt in call.attempts):
            complain(f"nobody saw {call.id[-8:]} end, so its list may hold what others changed before it was measured")
    if undo.unmeasured:
        tools = ", ".join(dict.fromkeys(plain(call.started.tool_id) for call in undo.unmeasured))
        complain(f"{counted(len(undo.unmeasured), 'call')} had no folder watched, so nothing is undone of: {tools}")


def undone(undo: Undo, dry_run: bool, result: Result | None) -> Undone:
    return Undone(
        dry_run=dry_run,
        restored=bool(result and result.ok),
        action_id=result.action_id if result else None,
        steps=[UndoStep(_verb(step), storable(step.path), folder=not step.type) for step in undo.steps],
        obstacles=[*map(storable, undo.obstacles), *([result.error.message] if result and result.error else [])],
        older_than_call=[*map(storable, undo.strays)],
        unmeasured=[call.id for call in undo.unmeasured],
    )
