"""The faults that strike writers. Each says whether it was seen to take effect, and only then is it counted."""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from ledger._domain.invocation import GRACE_SECONDS
from scripts.faults.crew import Crew, within
from scripts.faults.evidence import Evidence
from scripts.faults.tools import TIMEOUT_MS

Fault = Callable[[], bool]
KILL, SERVER_KILL = "SIGKILL", "SIGKILL of the server"
OF_THE_STORE = ("paused with the write lock", "clock steps back", "full disk")
"""These strike writers that hold the store themselves."""
KILLS_TO_A_FAULT = 50
_WAIT = 10


class Storm:
    def __init__(self, crew: Crew, evidence: Evidence, chance: random.Random) -> None:
        self._crew, self._weather, self._evidence, self._chance = crew, crew.weather, evidence, chance
        self._pauses = 0
        self.faults: dict[str, Fault] = {
            KILL: self._kill,
            "paused writer": self._pause,
            "paused with the write lock": self._pause_with_lock,
            "fork": self._fork,
            "clock steps back": self._step_clock,
            "full disk": self._fill_disk,
        }

    def rage(self, kills: int, seconds: float) -> dict[str, tuple[int, int]]:
        """For each fault, how many happened and how many were to. One that misses is tried again while time lasts."""
        wanted = {
            name: kills if name in (KILL, SERVER_KILL) else max(1, kills // KILLS_TO_A_FAULT) for name in self.faults
        }
        plan = list(Counter(wanted).elements())
        self._chance.shuffle(plan)
        happened, deadline = Counter[str](), time.monotonic() + seconds
        while plan and time.monotonic() < deadline:
            # Paced by work done, so that a slow machine gets the same mix.
            self._crew.let_work(self._chance.randint(1, 30), 2)
            time.sleep(self._chance.uniform(0, 0.01))
            if self.faults[name := plan.pop()]():
                happened[name] += 1
            else:
                plan.insert(0, name)
        return {name: (happened[name], count) for name, count in wanted.items()}

    def _kill(self) -> bool:
        return self._crew.kill(self._crew.anyone())

    def _pause(self) -> bool:
        """Every third pause outlasts the deadline, so that rivals find a live writer's calls overdue."""
        self._pauses += 1
        seconds = TIMEOUT_MS / 1000 + GRACE_SECONDS + 1 if self._pauses % 3 == 0 else self._chance.uniform(0.1, 0.8)
        self._crew.send(writer := self._crew.anyone(), signal.SIGSTOP)
        stopped = self._stays_stopped(writer, seconds)
        self._crew.send(writer, signal.SIGCONT)
        return stopped

    def _pause_with_lock(self) -> bool:
        """It stops itself inside a transaction, and is then either continued or killed."""
        writer = self._crew.anyone()
        self._weather.hold_lock = writer.pid
        if (stopped := self._stays_stopped(writer, self._chance.uniform(0.3, 1.2))) and self._chance.random() < 0.5:
            self._crew.send(writer, signal.SIGCONT)
        else:
            self._crew.kill(writer)
        self._weather.hold_lock = 0
        return stopped

    def _stays_stopped(self, writer: BaseProcess, seconds: float) -> bool:
        if stopped := within(_WAIT, lambda: self._crew.is_stopped(writer)):
            time.sleep(seconds)
        return stopped

    def _fork(self) -> bool:
        before = self._crew.forks_done()
        self._weather.fork = self._crew.anyone().pid
        return within(_WAIT, lambda: self._crew.forks_done() > before)

    def _step_clock(self) -> bool:
        """Back by seconds or by hours. It is put right while a writer is paused, whose calls are then overdue."""
        before = self._weather.answers_in_the_past
        self._weather.clock_behind = self._chance.choice([2, 30, 600, 7200])
        self._crew.let_work(20, _WAIT)
        self._kill()
        self._crew.let_work(20, _WAIT)
        self._crew.send(writer := self._crew.anyone(), signal.SIGSTOP)
        self._weather.clock_behind = 0
        self._crew.let_work(100, 1.5)
        self._crew.send(writer, signal.SIGCONT)
        return self._weather.answers_in_the_past > before

    def _fill_disk(self) -> bool:
        """Every writer's file size limit drops to nothing, so the kernel refuses each write to the ledger's files."""

        def refused() -> int:
            return sum("disk" in message for _, message in self._evidence.refusals.items())

        before = refused()
        self._weather.disk_full = True
        within(_WAIT, lambda: refused() >= before + 10)
        self._kill()
        time.sleep(self._chance.uniform(0, 0.2))
        self._weather.disk_full = False
        return refused() > before
