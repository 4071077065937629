"""The command that approves a waiting call, as it must be typed from any folder."""

import os
import shlex

from ledger._store import Store


def approve_command(store: Store, action_id: str) -> str:
    where = os.fspath(getattr(store.database, "path", store.database.location))
    return f"ledger approve {action_id} --by NAME --db {shlex.quote(where)}"
