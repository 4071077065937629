from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.answering import agrees, whole_id
from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, Reason, Yes
from ledger._cli.terminal import complain, print_json
from ledger._errors import NotPermittedError, UnknownIdError

if TYPE_CHECKING:
    from ledger import Event, Ledger

_Id = Annotated[
    str, typer.Argument(metavar="ID", help="A run's or an action's id, a unique start or end of it, or 'last'.")
]


def command(
    given: _Id,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be restored.")] = False,
    yes: Yes = False,
    by: OptionalBy = None,
    reason: Reason = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Restore the files that a call or a run changed.

    If a file has changed again since, it is named, and nothing is restored. The undo is recorded, and can be undone.
    """
    from ledger import Grants, Ledger
    from ledger._api import undoing
    from ledger._cli.views.undo import SHOWN, listed, undone, warn
    from ledger._domain.measurement import UNDO
    from ledger._store.location import is_served

    # Whoever holds the store may do this. A server asks its own policy.
    policy = None if is_served(db) else Grants({undoing.AGENT: [UNDO]})

    def announce(event: "Event") -> None:
        if event.type == "tool.escalated":
            complain(f"the server's policy asks first; waiting for `ledger approve {getattr(event, 'action_id', '')}`")

    with Ledger(db, policy=policy, observers=[announce], create=False, seal=not dry_run) as ledger:
        subject, is_run = _subject(ledger, given)
        undo, result = undoing.prepare(ledger, subject, is_run=is_run, measure=not dry_run), None
        if undo.steps and not (undo.obstacles or dry_run):
            if not (yes or agrees(f"{listed(undo, 'Would restore', SHOWN)}\nGo ahead?", "nothing was undone")):
                raise typer.Exit(1)
            result = undoing.perform(ledger, undo, by, reason)
    if as_json:
        print_json(undone(undo, dry_run, result))
    elif not undo.obstacles and (result is None or result.ok):
        print(listed(undo, "Would restore", None) if dry_run else listed(undo, "Restored", SHOWN if yes else 0))
    warn(undo, result)
    if undo.obstacles or (result and not result.ok):
        raise typer.Exit(1)


def _subject(ledger: "Ledger", given: str) -> tuple[str, bool]:
    """Its whole id, and whether it is a run. An agent's token may not search, but may name its own in full."""
    try:
        found = whole_id(ledger, given, "run" if given.strip().lower() == "last" else "any")
    except NotPermittedError:
        raise NotPermittedError(
            f"this token may not search for {given!r}; give the run's or action's whole id"
        ) from None
    try:
        return ledger._gate.store.action(found).id, False
    except UnknownIdError:
        return ledger._gate.store.run(found).id, True
