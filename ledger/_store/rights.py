"""Rights on PostgreSQL tables that their owner makes after the roles were given theirs."""

from collections.abc import Sequence

from ledger._store.database import Transaction

_ERASERS_WITHOUT_RIGHTS = """
SELECT grantee::regrole::text FROM pg_class, aclexplode(relacl)
WHERE pg_class.oid = 'contents'::regclass AND privilege_type = 'DELETE'
AND CASE WHEN grantee <> 0 THEN NOT has_table_privilege(grantee, '{table}', 'TRUNCATE') END
AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = '{table}'::regclass), 'USAGE')"""


def grant_to_erasers(transaction: Transaction, tables: Sequence[str]) -> None:
    """Every role that may delete content may then write these tables too. Unless we own them, nothing changes."""
    for (role,) in transaction.execute(_ERASERS_WITHOUT_RIGHTS.format(table=tables[0])):
        transaction.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON {', '.join(tables)} TO {role}")
