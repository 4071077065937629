"""From a path or URL to its database."""

import os
import re

from ledger._errors import ConfigurationError, MissingExtraError
from ledger._store.database import Access, Database


def open_database(location: str | os.PathLike[str], access: Access, secret: str | None = None) -> Database:
    if path := file_of(location):
        from ledger._store.sqlite import SQLiteDatabase

        return SQLiteDatabase(path, access, secret)
    try:
        from ledger._store.postgres import PostgresDatabase
    except ImportError as error:
        raise MissingExtraError("PostgreSQL", "postgres") from error
    return PostgresDatabase(os.fspath(location), access, secret)


def is_served(location: object) -> bool:
    """Whether it is the address of a ledger server."""
    return isinstance(location, str) and location.lstrip().lower().startswith(("http://", "https://"))


def file_of(location: str | os.PathLike[str]) -> str | None:
    """The SQLite file that a location names, or None if it names a PostgreSQL database."""
    text = os.fspath(location)
    scheme = found[1].lower() if (found := re.match(r"(\w+)(\+\w+)?://", text)) else None
    if scheme in ("postgres", "postgresql"):
        return None
    if scheme == "sqlite":
        text = text.partition("://")[2].removeprefix("/")
    elif is_served(text):
        raise ConfigurationError(
            "this needs the store itself, and not a server's address; do it on the server's machine"
        )
    elif scheme or re.search(r"(^|\s)(password|dbname)\s*=|^postgres(ql)?:", text):
        # The text is not quoted, because it may hold a password.
        raise ConfigurationError("a ledger's location must be a file path or a postgresql:// URL")
    if text in ("", ":memory:") or "\0" in text:
        raise ConfigurationError(f"a ledger must be durable, so it needs a file path or a URL, not {text!r}")
    return text
