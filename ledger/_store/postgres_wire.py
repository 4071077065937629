"""One connection to PostgreSQL, on which no wait is endless and any wait can be interrupted.

psycopg's own calls have no deadline, and after Ctrl-C they go on waiting for the server. So psycopg connects and
converts values, and the statements go through its libpq interface.
"""

import re
import select
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from math import ceil
from typing import Any, NamedTuple

import psycopg
from psycopg import errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.string import TextLoader

# A dead peer must not hold a caller for the kernel's default of many minutes.
_DEFAULTS = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
    "application_name": "execution-ledger",
}
_MOST_PREPARED = 200
_SYNC, _FAILED = ExecStatus.PIPELINE_SYNC.value, ExecStatus.FATAL_ERROR.value


class Command(NamedTuple):
    text: bytes
    values: Sequence[Any] | None = None
    types: tuple[int, ...] | None = None
    formats: Sequence[Any] | None = None
    recurs: bool = False
    """Whether it is worth keeping prepared."""


class Route:
    """What connections to one server share. Whatever silenced one has likely silenced the others."""

    breaks = 0


class Wire:
    def __init__(self, parameters: Mapping[str, str], route: Route, silence: float) -> None:
        """`silence` is for how many seconds the server may neither take nor send a byte."""
        options: dict[str, Any] = {"connect_timeout": ceil(min(10, silence)), **_DEFAULTS, **parameters}
        options["client_encoding"] = "UTF8"
        self._connection = psycopg.connect(autocommit=True, **options)
        self._connection.adapters.register_loader("uuid", TextLoader)
        self._libpq, self._silence = self._connection.pgconn, silence
        self._poll = select.poll()
        self._poll.register(self._libpq.socket, select.POLLIN)
        self._prepared: dict[object, bytes] = {}
        self._route, self._breaks_before = route, route.breaks
        self.closed = self.direct = False
        self.server = f"{self._connection.info.host}:{self._connection.info.port}"
        self._libpq.enter_pipeline_mode()
        try:
            (result,) = self.exchange([Command(b"SELECT pg_catalog.pg_backend_pid()")])
        except psycopg.Error:
            self.close()
            raise
        self.direct = self.rows(result) == [(self._libpq.backend_pid,)]
        """Whether the server's session is ours alone. A pooler greets its clients with a process id of its own."""

    def is_trusted(self) -> bool:
        """To replace a connection costs less than to wait and find it silent."""
        return not self.closed and self._route.breaks == self._breaks_before

    def close(self) -> None:
        self.closed = True
        self._connection.close()

    def command(self, statement: str, parameters: Sequence[Any] = (), *, recurs: bool = False) -> Command:
        if not parameters:
            return Command(statement.encode(), recurs=recurs)
        return next(self.commands(statement, [parameters], recurs=recurs))

    def commands(self, statement: str, rows: Iterable[Sequence[Any]], *, recurs: bool = False) -> Iterator[Command]:
        text, converter = _numbered(statement), Transformer(self._connection)
        for row in rows:
            values = converter.dump_sequence(row, [PyFormat.AUTO] * len(row))
            yield Command(text, values, converter.types, converter.formats, recurs)

    def rows(self, result: PGresult) -> list[Any]:
        converter = Transformer(self._connection)
        converter.set_pgresult(result)
        return converter.load_rows(0, result.ntuples, tuple) if result.ntuples else []

    def roll_back(self) -> None:
        if not self.closed and self._libpq.transaction_status != TransactionStatus.IDLE:
            self.exchange([Command(b"ROLLBACK")])

    def exchange(self, commands: Sequence[Command]) -> list[PGresult]:
        """Their results, in one round trip. The first that fails raises, and those after it are not run."""
        try:
            preparing = self._send(commands)
            results = self._receive()
        except BaseException:
            self.close()  # A reply may still come, and would be taken for the next one's.
            self._route.breaks += 1
            raise
        for at, key in reversed(preparing):
            if results[at].status == ExecStatus.COMMAND_OK:
                del results[at]
            else:
                self._prepared[key] = b""
        for result in results:
            if result.status == _FAILED:
                raise errors.error_from_result(result)
        return results

    def _send(self, commands: Sequence[Command]) -> list[tuple[int, object]]:
        """Returns which of the results will be those of preparing, and for what."""
        libpq, prepared = self._libpq, self._prepared
        preparing: list[tuple[int, object]] = []
        unnamed = None
        for number, (text, values, types, formats, recurs) in enumerate(commands):
            key = text, types
            name = prepared.get(key)
            if not name and recurs and self.direct and len(prepared) < _MOST_PREPARED:
                name = prepared[key] = b"ledger_%d" % next(_names)
                libpq.send_prepare(name, text, types)
                preparing.append((number + len(preparing), key))
            if name or key == unnamed:
                libpq.send_query_prepared(name or b"", values, formats)
            else:
                libpq.send_query_params(text, values, types, formats)
                unnamed = key
        libpq.pipeline_sync()
        if libpq.flush():
            self._poll.modify(libpq.socket, select.POLLIN | select.POLLOUT)
            while libpq.flush():
                self._wait()
            self._poll.modify(libpq.socket, select.POLLIN)
        return preparing

    def _receive(self) -> list[PGresult]:
        libpq = self._libpq
        results: list[PGresult] = []
        while True:
            while libpq.is_busy():
                self._wait()
            if (result := libpq.get_result()) is None:
                if libpq.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the server closed the connection")
            elif result.status == _SYNC:
                return results
            else:
                results.append(result)

    def _wait(self) -> None:
        if not self._poll.poll(self._silence * 1000):
            cause = "" if self.direct else "; if it is behind a pool, that may have no connection free"
            raise psycopg.OperationalError(f"the server has not answered for {self._silence:g} s{cause}")
        self._libpq.consume_input()


_names = count()


@lru_cache(maxsize=256)
def _numbered(statement: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement).encode()
