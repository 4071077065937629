"""Only the store knows how the event tables are laid out."""

import ast
import re

from tests.support import ROOT

SQL = re.compile(r"\b(FROM|JOIN|INTO|UPDATE|TABLE|TRUNCATE)\s+(stored_events|contents|lookups|ledger_meta|tracking)\b")


def speaks_sql(path):
    texts = (node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant))
    return any(isinstance(text, str) and SQL.search(text) for text in texts)


def test_sql_on_the_event_tables_stands_only_in_the_store():
    files = [path for package in ("ledger", "projections") for path in (ROOT / package).rglob("*.py")]

    assert {path.parent for path in files if speaks_sql(path)} == {ROOT / "ledger" / "_store"}
