"""A small ledger with a bit of everything, and the means of someone who goes around it."""

from contextlib import contextmanager
from types import SimpleNamespace

from ledger import Decision, Ledger, tool
from ledger._proof.home import Home
from tests.support import connect

ANN = "ann.secret@example.com"


@tool(action_class="write")
def note(text: str) -> str:
    return text


@tool(action_class="write")
def crash(text: str) -> str:
    raise RuntimeError(text)


@tool(action_class="write")
def pay(text: str) -> str:
    return text


class AskToPay:
    def decide(self, request):
        return Decision.ask(rule="ask") if request.tool_id == "pay" else Decision.allow()


def opened(location, **options):
    return Ledger(location, tools=[note, crash, pay], policy=AskToPay(), **options)


def record(location):
    """Three runs and a child, sealed. Only the middle run and its child are about Ann."""
    with opened(location, seal=False) as ledger:
        with ledger.run(agent="first-agent", task="before") as first:
            first.execute("note", {"text": "first-text"})
        with ledger.run(agent="support", task=f"help {ANN}", subjects=[ANN]) as run:
            goal = run.goal(f"answer {ANN}")
            run.execute("note", {"text": ANN}, causes=[goal], idempotency_key="k", tool_call_id="c1")
            failed = run.execute("crash", {"text": ANN})
            waiting = run.execute("pay", {"text": ANN})
            with ledger.run(agent="child", task=ANN, parent=run) as child:
                child.execute("note", {"text": ANN * 2000})
            ledger.resolve(failed.action_id, effect="none", by="operator", evidence=ANN)
        with ledger.run(agent="last-agent", task="after") as last:
            last.execute("note", {"text": "last-text"})
        checkpoint = ledger.seal()
    return SimpleNamespace(
        first=first.id,
        run=run.id,
        child=child.id,
        last=last.id,
        waiting=waiting.action_id,
        checkpoint=checkpoint,
        size=checkpoint.size,
        home=Home(ledger._store.ledger_id),
        key=str(Home(ledger._store.ledger_id).signing_key().verifier),
    )


def grow(ledger, calls):
    with ledger.run(agent="filler") as run:
        for number in range(calls):
            run.execute("note", {"text": str(number)})
    return run.id


@contextmanager
def unguarded(location):
    """A function that runs SQL, with `?` for parameters, once the append-only triggers are gone."""
    postgres = location.startswith("postgresql://")
    with connect(location) as connection:
        if postgres:
            connection.execute("SET session_replication_role = replica")
        else:
            connection.execute("PRAGMA synchronous=OFF")
            for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
                connection.execute(f"DROP TRIGGER {name}")

        def sql(statement, *parameters):
            cursor = connection.execute(statement.replace("?", "%s") if postgres else statement, parameters)
            sql.columns = [column[0] for column in cursor.description or ()]
            return cursor.fetchall() if cursor.description else []

        yield sql


def tamper(location, statement, *parameters):
    with unguarded(location) as sql:
        return sql(statement, *parameters)


def tables(location):
    if location.startswith("postgresql://"):
        statement = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    else:
        statement = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with connect(location) as connection:
        return sorted(name for (name,) in connection.execute(statement))


def backdate(location, position):
    """Change an envelope so that it is still a valid event."""
    ((state,),) = tamper(location, "SELECT state FROM stored_events WHERE position = ?", position)
    changed = state.replace(b'"timestamp":"2', b'"timestamp":"1')
    tamper(location, "UPDATE stored_events SET state = ? WHERE position = ?", changed, position)


def cut(location, keep):
    for table in ("stored_events", "contents", "lookups"):
        tamper(location, f"DELETE FROM {table} WHERE position > ?", keep)
