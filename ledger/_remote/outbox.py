"""What a server must still be told: private files under LEDGER_HOME, which any process of the same agent delivers."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from ledger import _clock as clock
from ledger._errors import LedgerError, StoreError
from ledger._files import replacing
from ledger._proof.home import home_folder
from ledger._remote.connection import Connection
from ledger._remote.wire import Welcome
from ledger._runtime.callers import log

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10


class Outbox:
    def __init__(self, connection: Connection, welcome: Welcome) -> None:
        self._connection = connection
        self._folder = home_folder() / "outbox" / welcome.ledger_id / welcome.name.replace("/", "_")
        self._carrier: threading.Thread | None = None
        self.waiting = bool(self._letters())
        """As far as this process knows."""

    def keep(self, operation: str, arguments: dict[str, Any]) -> None:
        """Durably, or else `OSError`. The arguments must be free of secrets."""
        for folder in (*reversed(self._folder.parents[:3]), self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Ids sort by time, so a call's outcome goes before its late outcome.
        with replacing(self._folder / f"{clock.new_id()}.json") as file:
            file.write(orjson.dumps({"operation": operation, "arguments": arguments}))
        self.waiting = True
        self.deliver_soon()

    def deliver_soon(self) -> None:
        if not (self._carrier and self._carrier.is_alive()):
            with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                self._carrier = threading.Thread(target=self._keep_trying, name="ledger-outbox", daemon=True)
                self._carrier.start()

    def _keep_trying(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while self.waiting:
            time.sleep(pause)
            pause = _FIRST_PAUSE_SECONDS if self.deliver() else min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def deliver(self, patience: float = 0) -> bool:
        """Oldest first. False if the server cannot take them now."""
        for letter in self._letters():
            try:
                kept = orjson.loads(letter.read_bytes())
                self._connection.send(kept["operation"], kept["arguments"], patience=patience)
            except FileNotFoundError:
                continue  # Another thread or process has delivered it.
            except StoreError:
                return False
            except (LedgerError, OSError, ValueError, LookupError, TypeError) as error:
                log.error("%s cannot be delivered, and is set aside: %s", letter, error)
                with suppress(OSError):
                    letter.rename(letter.with_suffix(".refused"))
                continue
            letter.unlink(missing_ok=True)
        self.waiting = False
        if self._letters():  # Looked at second, so that one which is kept meanwhile is not forgotten.
            self.waiting = True
        return True

    def _letters(self) -> list[Path]:
        with suppress(OSError):
            return [self._folder / name for name in sorted(os.listdir(self._folder)) if name.endswith(".json")]
        return []
