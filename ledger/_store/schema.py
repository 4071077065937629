"""The tables of a ledger, for both engines."""

import os

from ledger._domain.ids import derived_id
from ledger._store.database import FORMAT, Transaction

_TABLES = (
    "CREATE TABLE ledger_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE stored_events (
        position {integer} PRIMARY KEY,
        originator_id {id} NOT NULL,
        originator_version INTEGER NOT NULL,
        topic TEXT NOT NULL,
        state {bytes} NOT NULL,
        UNIQUE (originator_id, originator_version))""",
    "CREATE TABLE contents (position {integer} PRIMARY KEY, body {bytes} NOT NULL)",
    "CREATE TABLE lookups (key {id} NOT NULL, position {integer} NOT NULL, PRIMARY KEY (key, position)) {keyed}",
    "CREATE TABLE tracking (application_name TEXT PRIMARY KEY, notification_id {integer} NOT NULL)",
    "CREATE TABLE checkpoints (signer TEXT PRIMARY KEY, note {bytes} NOT NULL)",
    "CREATE TABLE leaf_marks (page {integer} PRIMARY KEY, marks {bytes} NOT NULL)",
)
_TYPES = {
    "sqlite": {"integer": "INTEGER", "id": "TEXT", "bytes": "BLOB", "keyed": "WITHOUT ROWID"},
    "postgres": {"integer": "BIGINT", "id": "UUID", "bytes": "BYTEA", "keyed": ""},
}

# Content may be deleted, because that is how it is erased.
_REFUSED = {
    "ledger_meta": ("UPDATE", "DELETE"),
    "stored_events": ("UPDATE", "DELETE"),
    "lookups": ("UPDATE", "DELETE"),
    "contents": ("UPDATE",),
}

_POSTGRES_REFUSE = """
CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE EXCEPTION 'the ledger is append-only'; END $$"""

APPEND_REVISION = 2
"""Of the function's body. Its name and parameters never change: grants and earlier releases depend on them."""

# One round trip for each commit. It runs as its owner, so a role that appends needs no right to insert.
POSTGRES_APPEND = f"""
CREATE OR REPLACE FUNCTION ledger_append(
    ids uuid[], versions integer[], topics text[], states bytea[], bodies bytea[],
    keys uuid[], key_rows integer[], absent_ids uuid[], absent_versions integer[]
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
-- revision {APPEND_REVISION}
DECLARE
    -- Unlike PERFORM, an assignment starts no executor.
    locked boolean := pg_advisory_xact_lock('stored_events'::regclass::oid::integer, hashtext('append')) IS NULL;
    head bigint;
BEGIN
    FOR i IN 1 .. cardinality(absent_ids) LOOP
        PERFORM FROM stored_events WHERE originator_id = absent_ids[i] AND originator_version = absent_versions[i];
        IF FOUND THEN
            RAISE unique_violation;
        END IF;
    END LOOP;
    SELECT position INTO head FROM stored_events ORDER BY position DESC LIMIT 1;
    head := coalesce(head, 0);
    INSERT INTO stored_events SELECT generate_series(head + 1, head + cardinality(ids)),
        unnest(ids), unnest(versions), unnest(topics), unnest(states);
    FOR i IN 1 .. cardinality(ids) LOOP
        IF bodies[i] IS NOT NULL THEN
            INSERT INTO contents VALUES (head + i, bodies[i]);
        END IF;
    END LOOP;
    IF cardinality(keys) > 0 THEN
        INSERT INTO lookups SELECT unnest(keys), head + unnest(key_rows);
    END IF;
    RETURN head + cardinality(ids);
END $$"""


def ledger_id_of(secret: str) -> str:
    """The id commits to the secret, so a checkpoint, which names the id, covers the secret without showing it."""
    return derived_id("ledger", secret)


def create(transaction: Transaction, dialect: str, secret: str | None) -> None:
    """Make an empty ledger. Given another's secret, it has that one's id too."""
    for table in _TABLES:
        transaction.execute(table.format(**_TYPES[dialect]))
    secret = secret or os.urandom(32).hex()
    transaction.execute_many(
        "INSERT INTO ledger_meta VALUES (?, ?)",
        [("format", str(FORMAT)), ("ledger_id", ledger_id_of(secret)), ("secret", secret)],
    )
    for statement in _sqlite_guards() if dialect == "sqlite" else _postgres_routines():
        transaction.execute(statement)


def _sqlite_guards() -> list[str]:
    return [
        f"CREATE TRIGGER {table}_no_{verb.lower()} BEFORE {verb} ON {table} "
        "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
        for table, verbs in _REFUSED.items()
        for verb in verbs
    ]


def _postgres_routines() -> list[str]:
    guards = [
        f"CREATE TRIGGER append_only BEFORE {' OR '.join(verbs)} OR TRUNCATE ON {table} "
        "FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()"
        for table, verbs in _REFUSED.items()
    ]
    private = "REVOKE EXECUTE ON FUNCTION ledger_append FROM PUBLIC"
    # ANALYZE would copy samples of content into pg_statistic, where erasure cannot reach.
    unsampled = "ALTER TABLE contents ALTER body SET STATISTICS 0"
    return [unsampled, _POSTGRES_REFUSE, *guards, POSTGRES_APPEND, private]
