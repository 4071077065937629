"""Hearing of answers and cancellations. One held request serves every call of a process, so that none need poll."""

import os
import threading
import time
from contextlib import suppress
from typing import Literal

from ledger import _clock as clock
from ledger._errors import LedgerError
from ledger._remote import wire
from ledger._remote.connection import Connection

Subject = tuple[Literal["approval", "run"], str]
_GATHERING_SECONDS, _RETRY_SECONDS = 0.02, 0.5
_FORGOTTEN_SECONDS = {"approval": 2, "run": 30}
_MOST_SEEN = 10_000


class Watcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid, self._name, self._lock = os.getpid(), clock.new_id(), threading.Lock()
        self._wanted: dict[Subject, float] = {}
        self._seen: set[Subject] = set()
        self._asked: frozenset[Subject] | None = frozenset()
        """What the latest request is about. None while the next one is being gathered."""

    def seen(self, subject: Subject) -> bool:
        """Whether the server has said that the call is answered, or the run cancelled. It never blocks."""
        if self._pid != os.getpid():
            self._start_afresh()
        with self._lock:
            if subject in self._seen:
                if subject[0] == "approval":
                    self._seen.remove(subject)
                return True
            self._wanted[subject] = time.monotonic()
            if self._asked is not None and subject not in self._asked:
                with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                    threading.Thread(target=self._ask, name="ledger-watcher", daemon=True).start()
                    self._asked = None
        return False

    def _ask(self) -> None:
        """The server ends this process's earlier request when it gets this one."""
        time.sleep(_GATHERING_SECONDS)
        with self._lock:
            now = time.monotonic()
            self._wanted = {one: at for one, at in self._wanted.items() if now - at < _FORGOTTEN_SECONDS[one[0]]}
            asked = self._asked = frozenset(self._wanted)
        arguments = {f"{kind}s": [one for of, one in asked if of == kind] for kind in ("approval", "run")}
        try:
            seconds = wire.LONGEST_WAIT_SECONDS + 10
            answer = self._connection.send(
                "watch", {**arguments, "watcher": self._name}, patience=0, answer_seconds=seconds
            )
            news = wire.read(wire.News, answer["value"])
        except LedgerError:
            time.sleep(_RETRY_SECONDS)
            news = wire.News()
        with self._lock:
            heard: list[Subject] = [("approval", one) for one in news.answered]
            heard += [("run", one) for one in news.cancelled]
            if len(self._seen) > _MOST_SEEN:
                self._seen.clear()
            self._seen.update(heard)
            for subject in heard:
                self._wanted.pop(subject, None)
            if self._asked is asked:
                self._asked = frozenset()
