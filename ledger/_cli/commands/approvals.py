from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Agent, Db, Json, Labels, parse_labels
from ledger._cli.terminal import print_json

Sessions = Annotated[bool, typer.Option("--sessions", help="List only the session approvals that are in force.")]


def command(
    db: Db = DEFAULT_DB, agent: Agent = None, label: Labels = None, sessions: Sessions = False, as_json: Json = False
) -> None:
    """List the calls that wait for approval, and what would run.

    Approvals that cover the rest of a session come first. In JSON, only --sessions lists those.
    """
    from ledger._cli.views.open_calls import print_open_call
    from projections._history.people import who
    from projections._oversight import approvals, session_approvals

    if as_json:
        print_json(
            session_approvals(db, agent=agent, labels=parse_labels(label))
            if sessions
            else approvals(db, agent=agent, labels=parse_labels(label))
        )
        return
    for given in (standing := session_approvals(db, agent=agent, labels=parse_labels(label))):
        covers = "this same call" if given.extent == "command" else "all that its rule asks about"
        end = f"ledger reject {given.action_id} --by NAME"
        terms = {"covers": covers, "rule": given.rule, "expires": given.expires_at, "to end": end}
        approver = who(given.approved_by, given.approval_authenticated)
        print_open_call(given, f"approved by {approver} for the rest of its session", terms)
    if sessions:
        if not standing:
            print("No approval for a session is in force.")
        return
    found = approvals(db, agent=agent, labels=parse_labels(label))
    for item in found:
        approver = who(item.approved_by, item.approval_authenticated)
        state = f"approved by {approver}, not yet resumed" if item.state == "approved" else "waits for approval"
        details = {"rule": item.rule, "why": item.message, "asked": item.requested_at, "expires": item.expires_at}
        print_open_call(item, state, details)
    if any(item.state == "waiting" for item in found):
        print("Answer with `ledger approve ID --by NAME` or `ledger reject ID --by NAME --reason TEXT`.")
        print("To approve for the rest of a session, add `--session command` or `--session rule`.")
    else:
        print("No call waits for approval.")
