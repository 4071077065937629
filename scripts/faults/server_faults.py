"""The faults that strike a PostgreSQL server of our own, and the way to it."""

import re
import resource
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Self

import psycopg

from scripts.faults.crew import forking, within
from scripts.faults.storm import Fault
from tests.support.postgres import PgBouncer, Server
from tests.support.relay import Relay

_WAIT = 20
_ROOM = 2**20
_RECOVERY = "automatic recovery in progress"
# The second is what the server says when the limit falls within a page.
_NO_ROOM = "File too large|wrote only"


class CrampedServer(Server):
    def restart_with_little_room(self) -> None:
        """Under a file size limit that it soon reaches. Its log must still fit, to say what happened."""
        with psycopg.connect(self.url) as connection:
            connection.execute("SELECT pg_switch_wal()")
        self._run("pg_ctl", "-w", "-m", "fast", "stop")
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, ((self.folder / "log").stat().st_size + _ROOM, usual[1]))
        try:
            self.start()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)


class LossyWay:
    """A relay that drops replies or delays requests. It is a process, or the writers would inherit its sockets."""

    def __init__(self, port: int, behind: str, write: bytes = b'"originator_id"') -> None:
        self._port, self._behind, self._write = port, behind, write
        self._orders, theirs = forking.Pipe()
        self._relay = forking.Process(target=self._serve, args=(theirs,), daemon=True)

    def __enter__(self) -> Self:
        self._relay.start()
        self.url: str = self._orders.recv()
        return self

    def __exit__(self, *_: object) -> None:
        self._relay.kill()
        self._relay.join()

    def _serve(self, orders: Connection) -> None:
        self._orders.close()
        with Relay(self._port, self._write) as relay, suppress(EOFError):
            orders.send(relay.route(self._behind))
            while True:
                orders.send(orders.recv()(relay))

    def drop_reply(self) -> bool:
        return self._have(_drop_one)

    def delay_request(self, seconds: float) -> bool:
        """The copy that its client sends in its place may then overtake it."""
        return self._have(partial(_delay_one, seconds))

    def _have(self, order: Callable[[Relay], bool]) -> bool:
        self._orders.send(order)
        return bool(self._orders.recv())


class ServerFaults(LossyWay):
    def __init__(self, server: CrampedServer, pool: PgBouncer | None = None) -> None:
        super().__init__(*((pool.port, pool.route(server.url)) if pool else (server.port, server.url)))
        self._server = server
        self.faults: dict[str, Fault] = {
            "PostgreSQL restart": self._restart,
            "dropped COMMIT reply": self.drop_reply,
            "full disk": self._fill_disk,
        }

    def _restart(self) -> bool:
        before = self._logged(_RECOVERY)
        self._server.stop()
        self._server.start()
        return self._logged(_RECOVERY) > before

    def _fill_disk(self) -> bool:
        """Until writers fail on a table that cannot grow, or the server panics over its WAL. Then room is made."""
        before, panics = self._logged(_NO_ROOM), self._logged("PANIC")
        self._server.restart_with_little_room()
        within(_WAIT, lambda: self._logged("PANIC") > panics or self._logged(_NO_ROOM) > before + 50)
        self._server.stop(check=False)
        self._server.start()
        return self._logged(_NO_ROOM) > before

    def _logged(self, pattern: str) -> int:
        return len(re.findall(pattern, (self._server.folder / "log").read_text(errors="replace")))


def _drop_one(relay: Relay) -> bool:
    before = relay.dropped
    relay.drop_next_append_reply()
    return within(_WAIT, lambda: relay.dropped > before)


def _delay_one(seconds: float, relay: Relay) -> bool:
    relay.hold_next_request()
    return bool(relay.deliver_held(after=seconds))
