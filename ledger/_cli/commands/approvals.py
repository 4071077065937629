from ledger._cli.options import DEFAULT_DB, Agent, Db, Json
from ledger._cli.terminal import print_json


def command(db: Db = DEFAULT_DB, agent: Agent = None, as_json: Json = False) -> None:
    """List the calls that wait for approval, and what would run."""
    from ledger._cli.views.open_calls import print_open_call
    from projections._oversight import approvals

    found = approvals(db, agent=agent)
    if as_json:
        print_json(found)
        return
    for item in found:
        state = f"approved by {item.approved_by}, not yet resumed" if item.state == "approved" else "waits for approval"
        details = {"rule": item.rule, "why": item.message, "asked": item.requested_at, "expires": item.expires_at}
        print_open_call(item, state, details)
    if any(item.state == "waiting" for item in found):
        print("Answer with `ledger approve ID --by NAME` or `ledger reject ID --by NAME --reason TEXT`.")
    else:
        print("No call waits for approval.")
