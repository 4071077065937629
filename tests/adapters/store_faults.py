"""What can go wrong with a SQLite store under an adapter: it takes no more events, or someone cuts it short."""

from contextlib import contextmanager

from tests.support import connect


@contextmanager
def refusing_writes(path):
    with connect(path) as database:
        overflow = f"SELECT abs({-(2**63)})"  # An error that, unlike RAISE, is not taken for a rival's write.
        database.execute(f"CREATE TRIGGER full BEFORE INSERT ON stored_events BEGIN {overflow}; END")
        yield
        database.execute("DROP TRIGGER full")


def drop_the_last_event(path):
    with connect(path) as database:
        database.execute("DROP TRIGGER stored_events_no_delete")
        database.execute("DELETE FROM stored_events WHERE rowid = (SELECT max(rowid) FROM stored_events)")
