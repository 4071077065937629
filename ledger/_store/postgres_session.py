"""The settings under which our statements run, which must never outlive our turn on a pooled connection."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg
from psycopg.pq.abc import PGresult

from ledger._errors import StoreError
from ledger._store.postgres_url import Address
from ledger._store.postgres_wire import Command, Route, Wire

_COMMIT = Command(b"COMMIT")
_WHERE = Command(b"""
SELECT pg_catalog.current_schema(), pg_catalog.current_setting('search_path'), EXISTS (
SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE nspname = pg_catalog.current_schema() AND relname = 'ledger_meta')""")
# The role counts, because a path may name "$user".
_AS_AT_LOGIN = (Command(b"SET LOCAL role TO DEFAULT"), Command(b"SET LOCAL search_path TO DEFAULT"))


class Session(Wire):
    """Where the server's session is ours, it is set up once. Behind a pooler, each transaction is, and only itself."""

    def __init__(self, url: Address, route: Route, schema: str | None, *, writes: bool) -> None:
        # The server gives up first, on a lock and then on a statement, so that its silence means that it is gone.
        super().__init__(url.parameters, route, silence=url.timeout * 1.2)
        self.meta_oid = 0
        """Of the tables in which this connection has found the last event that the store knows of."""
        try:
            self.schema: str = schema or self._default_schema(url.shown) or "public"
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

    def _default_schema(self, location: str) -> str | None:
        """The one that the URL, the role or the database gives, and not one that a pool's last client chose."""
        results = self.exchange([Command(b"BEGIN READ ONLY"), _WHERE, *_AS_AT_LOGIN, _WHERE, _COMMIT])
        (found, path, has_ledger), (default, _, _) = self.rows(results[1])[0], self.rows(results[-2])[0]
        # Some poolers pass a client's options on with SET.
        asked = re.findall(r"search_path=((?:\\.|\S)+)", self._libpq.options.decode(errors="replace"))
        if self.direct or _bare(path) in map(_bare, asked[-1:]):
            default = found
        if found != default and has_ledger:
            # The pooler's own configuration may have set it, and then that is the ledger which is meant.
            raise StoreError(
                f"cannot tell which ledger {location} means: the pooled connection was left in the schema {found}, "
                f"which holds one, but its default is {default}; name the schema in the URL, with ?schema="
            )
        return default and str(default)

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


def entering(schema: str) -> Command:
    """For the rest of the transaction, names mean this schema's tables."""
    return _setting({"search_path": _path(schema)}, local=True)


def _bare(path: str) -> str:
    return re.sub(r'[\\" ]', "", path)


def _path(schema: str) -> str:
    """This is what qualifies every name. With pg_temp last, no temporary table can stand in for one of ours."""
    return f"pg_catalog.quote_ident({literal(schema)}) || ', pg_temp'"


def _settings(schema: str, timeout: float, *, writes: bool) -> dict[str, str]:
    """Each value is an SQL expression."""
    settings = {
        "search_path": _path(schema),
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
