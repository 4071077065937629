"""The faults that strike a ledger server, which stands between the writers and the store."""

import logging
import os
import random
import signal
import socket
import time
from pathlib import Path

from ledger import StoreError
from ledger._remote.connection import Connection
from ledger._server import team
from scripts.faults.crew import forking, within
from scripts.faults.server_faults import LossyWay
from scripts.faults.storm import SERVER_KILL, Fault
from scripts.faults.tools import AGENT
from tests.support.serving import issue

_WAIT = 30


class LedgerServer(LossyWay):
    """It is forked from this warm process, so that a killed one is soon back."""

    def __init__(self, location: str, folder: Path, chance: random.Random) -> None:
        self._location, self._policy, self._chance = location, folder / "policy.toml", chance
        self._policy.write_text(f'[[rule]]\nid = "all"\ndecision = "allow"\nagents = ["{AGENT}"]\n')
        os.environ["LEDGER_TOKEN"] = issue(location, AGENT)
        # While the port is held, no connection of a writer can take it by chance.
        self._held = socket.socket()
        self._held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._held.bind(("127.0.0.1", 0))
        port = self._held.getsockname()[1]
        super().__init__(port, f"http://127.0.0.1:{port}/", b"POST /v1/gate/")
        self._start()
        self.faults: dict[str, Fault] = {
            SERVER_KILL: self._kill,
            "stopped server": self._stop,
            "paused server": self._pause,
            "dropped server reply": self._drop_replies,
            "late request": self._delay_requests,
        }

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.end()
        self._held.close()

    def end(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self) -> bool:
        self._process = forking.Process(target=self._run, daemon=True)
        self._process.start()
        return within(_WAIT, self._answers)

    def _run(self) -> None:
        logging.disable()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        for _ in range(_WAIT * 10):
            try:
                team.serve(self._location, str(self._policy), None, team.Address(port=self._port), lambda _: None)
            except StoreError:  # The database is restarting too.
                time.sleep(0.1)
            except KeyboardInterrupt:
                return

    def _answers(self) -> bool:
        try:
            return Connection(self._behind, None).request("GET", "/readyz").status == 200
        except StoreError:
            return False

    def _kill(self) -> bool:
        self.end()
        killed = self._process.exitcode == -signal.SIGKILL
        time.sleep(self._chance.choice([0, 0, 0, 0.5]))
        return self._start() and killed

    def _stop(self) -> bool:
        self._process.terminate()
        self._process.join(_WAIT)
        clean = self._process.exitcode == 0
        self._process.kill()
        return self._start() and clean

    def _pause(self) -> bool:
        """Sometimes past the time that a client waits for an answer, so that a request and its resend both arrive."""
        assert self._process.pid
        os.kill(self._process.pid, signal.SIGSTOP)
        time.sleep(self._chance.choice([0.3, 1, 11]))
        os.kill(self._process.pid, signal.SIGCONT)
        return self._process.is_alive()

    def _drop_replies(self) -> bool:
        return all(self.drop_reply() for _ in range(20))

    def _delay_requests(self) -> bool:
        return all(self.delay_request(self._chance.uniform(0, 0.03)) for _ in range(40))
