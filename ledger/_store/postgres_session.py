"""The settings under which our statements run, which must never outlive our turn on a pooled connection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg
from psycopg.pq.abc import PGresult

from ledger._store.postgres_url import Address
from ledger._store.postgres_wire import Command, Route, Wire

_COMMIT = Command(b"COMMIT")


class Session(Wire):
    """Where the server's session is ours, it is set up once. Behind a pooler, each transaction is, and only itself."""

    def __init__(self, url: Address, route: Route, schema: str | None, *, writes: bool) -> None:
        # The server gives up first, on a lock and then on a statement, so that its silence means that it is gone.
        super().__init__(url.parameters, route, silence=url.timeout * 1.2)
        try:
            if schema is None:
                ((schema,),) = self.rows(self.exchange([Command(b"SELECT pg_catalog.current_schema()")])[0])
            self.schema: str = schema or "public"
            settings = _settings(self.schema, url.timeout, writes=writes)
            self._begin = [Command(b"BEGIN ISOLATION LEVEL READ COMMITTED" + (b"" if writes else b" READ ONLY"))]
            if self.direct:
                settings["default_transaction_isolation"] = "'read committed'"
                if not writes:
                    settings["default_transaction_read_only"] = "'on'"
                self.exchange([_setting(settings, local=False)])
            else:
                self._begin.append(_setting(settings, local=True))
        except BaseException:
            self.close()
            raise

    def run(self, commands: Sequence[Command]) -> list[PGresult]:
        """As one transaction, in one round trip."""
        if self.direct:
            return self.exchange(commands)
        with self.undoing():
            return self.exchange([*self._begin, *commands, _COMMIT])[len(self._begin) : -1]

    def begin(self, commands: Sequence[Command]) -> list[PGresult]:
        """Start a transaction with these."""
        return self.exchange([*self._begin, *commands])[len(self._begin) :]

    def commit(self) -> None:
        if self.exchange([_COMMIT])[0].command_status != b"COMMIT":
            raise psycopg.InternalError("a statement of the transaction had failed")

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Whatever goes wrong within, no transaction stays open."""
        try:
            yield
        except Exception:
            with suppress(psycopg.Error):
                self.roll_back()
            raise
        except BaseException:
            self.close()  # After Ctrl-C, nothing waits for the server.
            raise


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """In the form that reads the same under any setting."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _settings(schema: str, timeout: float, *, writes: bool) -> dict[str, str]:
    """Each value is an SQL expression."""
    settings = {
        # This is what qualifies every name. With pg_temp last, no temporary table can stand in for one of ours.
        "search_path": f"pg_catalog.quote_ident({literal(schema)}) || ', pg_temp'",
        "lock_timeout": f"'{int(timeout * 1000)}'",
        "statement_timeout": _replacing("statement_timeout", "0", str(int(timeout * 1100))),
        "idle_in_transaction_session_timeout": "'120000'",
        # Every query of ours has an index, but on tables not yet analyzed the planner would scan, and keep that plan.
        **dict.fromkeys(("jit", "enable_seqscan", "enable_hashjoin", "enable_mergejoin"), "'off'"),
    }
    if writes:
        settings["synchronous_commit"] = _replacing("synchronous_commit", "off", "on")
        # Left to choose, the server plans the statements of an append anew for each commit.
        settings["plan_cache_mode"] = "'force_generic_plan'"
    return settings


def _replacing(name: str, unwanted: str, wanted: str) -> str:
    return f"coalesce(nullif(pg_catalog.current_setting('{name}'), '{unwanted}'), '{wanted}')"


def _setting(settings: dict[str, str], *, local: bool) -> Command:
    calls = (f"pg_catalog.set_config('{name}', {value}, {local})" for name, value in settings.items())
    return Command(f"SELECT {', '.join(calls)}".encode())
