"""The command that approves a waiting call, as it must be typed from any folder."""

import shlex

from ledger._store.location import is_served


def approve_command(location: str, action_id: str) -> str:
    """A server takes the approver's name from their token."""
    return f"ledger approve {action_id}{'' if is_served(location) else ' --by NAME'} --db {shlex.quote(location)}"
