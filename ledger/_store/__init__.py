"""The durable log, on SQLite or PostgreSQL."""

from ledger._store.application import Store

__all__ = ["Store"]
