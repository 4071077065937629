"""Bringing the index up to date. Rows and cursor move in one transaction."""

from collections.abc import Callable
from typing import Any

from eventsourcing.persistence import Tracking

from ledger._errors import ConflictError, ReadOnlyStoreError
from ledger._store import Store
from ledger._store.database import LOCK_TIMEOUT, Transaction
from ledger._store.tracking import track_from
from projections._index.rows import BATCH, TABLES, Row, implied

CURSOR = "cache:index:2"
"""Releases share a store, so one that changes what the rows mean must give this and the tables new names."""

_NUMBERS = ("cancelled", "imported", "ended", "explained", "linked", "judged", "achieved", "version")
_IDS = ("run_id", "parent_run_id", "goal_id", "response_id")
_INDEXES = (
    "index_runs_2_by_agent ON index_runs_2 (agent, position)",
    "index_calls_2_by_run ON index_calls_2 (run_id)",
    "index_calls_2_pending ON index_calls_2 (run_id) WHERE status = 'pending'",
    "index_goals_2_by_run ON index_goals_2 (run_id)",
    "index_usage_2_by_run ON index_usage_2 (run_id)",
    "index_labels_2_by_run ON index_labels_2 (run_id)",
)
_COLUMNS = {
    "sqlite": "SELECT name FROM pragma_table_info(?) ORDER BY cid",
    "postgres": "SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped "
    "AND attrelid = to_regclass(quote_ident(current_schema()) || '.' || ?) ORDER BY attnum",
}


def has_tables(store: Store) -> bool:
    """Whether each is there, with the columns that this release gives it. No other index is relied on."""
    return all(_is_shaped(store.database.query, store.database.dialect, kind) for kind in TABLES)


def _is_shaped(query: Callable[[str, tuple[str]], list[Any]], dialect: str, kind: Any) -> bool:
    return query(_COLUMNS[dialect], (TABLES[kind],)) == [(name,) for name in kind._fields]


def cursor_of(store: Store) -> int:
    """How far the index reaches, or 0 if there is none that this reader can use."""
    database = store.database
    cursor = store.recorder.max_tracking_id(CURSOR)
    if not cursor or not has_tables(store):
        return 0
    try:
        database.query(" UNION ALL ".join(f"SELECT 1 FROM {table} WHERE position = 0" for table in TABLES.values()))
    except ReadOnlyStoreError:  # The tables were made after this role was given its rights.
        return 0
    return cursor if isinstance(cursor, int) and 0 < cursor <= store.head() else 0


def save(store: Store, after: int, through: int, rows: list[Row], wait: float) -> None:
    """Write one batch; the first replaces what was there. Raises `ConflictError` if the cursor is not at `after`."""
    with store.database.transaction(CURSOR, wait=wait) as transaction:
        track_from(transaction, after, Tracking(CURSOR, through))
        if after == 0:
            _start_afresh(transaction, store.database.dialect)
        for kind, table in TABLES.items():
            if own := [row for row in rows if type(row) is kind]:
                changes = ", ".join(f"{name} = excluded.{name}" for name in kind._fields[1:])
                values = ", ".join("?" * len(kind._fields))
                statement = f"INSERT INTO {table} VALUES ({values}) ON CONFLICT (position) DO UPDATE SET {changes}"
                transaction.execute_many(statement, own)


def _start_afresh(transaction: Transaction, dialect: str) -> None:
    # The rest takes the tables' owner, who may have built them before the first event and left them to a keeper.
    if all(
        _is_shaped(transaction.execute, dialect, kind) and not transaction.execute(f"SELECT 1 FROM {table} LIMIT 1")
        for kind, table in TABLES.items()
    ):
        return
    position, identifier = ("INTEGER", "TEXT") if dialect == "sqlite" else ("BIGINT", "UUID")
    types = dict.fromkeys(_NUMBERS, "INTEGER") | dict.fromkeys(_IDS, identifier) | {"duration_us": position}
    for kind, table in TABLES.items():
        columns = ", ".join(f"{name} {types.get(name, 'TEXT')}" for name in kind._fields[1:])
        if _is_shaped(transaction.execute, dialect, kind):
            # Dropping the table would also drop the rights that readers were given on it. A DELETE would leave
            # PostgreSQL's table twice its size.
            transaction.execute(f"DELETE FROM {table}" if dialect == "sqlite" else f"TRUNCATE {table}")
        else:
            transaction.execute(f"DROP TABLE IF EXISTS {table}")
            transaction.execute(f"CREATE TABLE {table} (position {position} PRIMARY KEY, {columns})")
    for index in _INDEXES:
        transaction.execute(f"CREATE INDEX IF NOT EXISTS {index}")


def build_afresh(store: Store) -> int:
    """Returns how many events the index now covers."""
    after, head = 0, store.head()
    while True:
        through = min(after + BATCH, head)
        try:
            save(store, after, through, implied(store, after, through), LOCK_TIMEOUT)
            after = through
        except ConflictError:  # A reader is helping.
            after = cursor_of(store)
        if after >= head:
            return after
