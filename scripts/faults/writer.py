"""One writer process: an agent that calls from threads and tasks, and tries its keyed jobs until they succeed."""

import asyncio
import faulthandler
import logging
import os
import random
import resource
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import Structure, c_bool, c_double, c_int, c_long
from typing import Any

import projections
from ledger import Ledger, OutcomeNotRecorded, Result, Run, StoreError
from scripts.faults.evidence import Evidence
from scripts.faults.tools import AGENT, TOOL_IDS, open_ledger, tool_of

PATIENCE = 60
"""Seconds after which a process that should have ended counts as hung."""


class Weather(Structure):
    """Memory that the storm shares with all of its writers."""

    _fields_ = (
        ("clock_behind", c_double),
        ("disk_full", c_bool),
        ("over", c_bool),
        ("fork", c_int),  # The pid of the writer that is to fork.
        ("hold_lock", c_int),  # The pid of the writer that is to stop while it has the write lock.
        ("answers", c_long),  # Rough, since writers race to add to it. It only sets the pace.
        ("answers_in_the_past", c_long),
    )


class Writer:
    def __init__(self, location: str, evidence: Evidence, weather: Weather, seed: int) -> None:
        self._location, self._evidence, self._weather = location, evidence, weather
        self._chance = random.Random(seed)
        self._storm = os.getpid()
        self._recent: list[str] = []

    def live(self) -> None:
        """Until the storm is over, or is gone."""
        logging.disable()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _set_clock_by(self._weather)
        ledger = run = None
        while run is None and self._going():
            self._mind_the_disk()
            with self._noting_trouble():
                ledger = ledger or open_ledger(self._location, self._evidence, self._chance)
                run = ledger.run(agent=AGENT)
        if ledger is None or run is None:
            return
        lanes = self._callers(run, self._going)
        if not ledger._remote:  # A server seals and indexes by itself.
            lanes.append(_started(lambda: self._keep_house(ledger)))
        while self._going():
            self._mind_the_disk()
            with self._noting_trouble():
                self._obey(ledger, run)
            time.sleep(0.01)
        for lane in lanes:
            lane.join()
        with self._noting_trouble():
            run.finish()
            ledger.close()

    def _going(self) -> bool:
        return not self._weather.over and os.getppid() == self._storm

    def _mind_the_disk(self) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0 if self._weather.disk_full else most, most))

    def _obey(self, ledger: Ledger, run: Run) -> None:
        if self._weather.hold_lock == os.getpid():
            self._weather.hold_lock = 0
            with ledger._store.database.transaction():
                signal.raise_signal(signal.SIGSTOP)
        if self._weather.fork == os.getpid():
            self._weather.fork = 0
            if not os.fork():
                self._live_as_child(run)

    def _live_as_child(self, run: Run) -> None:
        """Forked while other threads were in mid-call, it goes on with the ledger and the run that it inherited."""
        try:
            self._evidence.forks.add(str(os.getpid()))
            faulthandler.dump_traceback_later(PATIENCE, exit=True)
            self._chance.seed(self._chance.random())
            turns = iter(range(10))
            for lane in self._callers(run, lambda: next(turns, None) is not None):
                lane.join()
            self._evidence.forks.add(str(os.getpid()))
        finally:
            os._exit(0)

    def _callers(self, run: Run, going: Callable[[], bool]) -> list[threading.Thread]:
        def call() -> None:
            while going():
                with self._noting_trouble():
                    job, key = self._next_job()
                    self._note(job, run.execute(tool_of(job), {"job": job}, idempotency_key=key))

        async def call_async() -> None:
            while going():
                with self._noting_trouble():
                    job, key = self._next_job()
                    self._note(job, await run.aexecute(tool_of(job), {"job": job}, idempotency_key=key))

        async def tasks() -> None:
            await asyncio.gather(call_async(), call_async(), call_async())

        return [_started(call), _started(call), _started(lambda: asyncio.run(tasks()))]

    def _next_job(self) -> tuple[str, str | None]:
        """A job and its key. Names sort by age: an old owed job is a dead writer's, and a new one a rival's."""
        chance = self._chance
        luck = chance.random()
        if luck < 0.4 and (known := self._evidence.owed.names() if luck < 0.35 else self._recent[-20:]):
            job = chance.choice(known[-12:] if luck < 0.2 else known)
            return job, job
        job = f"{time.monotonic_ns():016x}{chance.getrandbits(32):08x}-{chance.choice(TOOL_IDS)}"
        if luck > 0.75:
            return job, None
        self._evidence.owed.add(job)
        self._recent.append(job)
        return job, job

    def _note(self, job: str, result: Result) -> None:
        note_answer(self._evidence, job, result)
        self._weather.answers += 1
        self._weather.answers_in_the_past += self._weather.clock_behind > 0

    def _keep_house(self, ledger: Ledger) -> None:
        """So that faults also strike in the middle of a seal, and of a reader catching the index up."""
        while self._going():
            time.sleep(self._chance.uniform(0, 0.6))
            with self._noting_trouble():
                if self._chance.random() < 0.5:
                    ledger.seal()
                else:
                    projections.runs(ledger, limit=5)

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, OutcomeNotRecorded) as error:
            self._evidence.refusals.add(os.urandom(8).hex(), str(error)[-500:])
            # This blocks a task's loop too, which is one more thing that real agents do.
            time.sleep(0.03)
        except Exception:
            self._evidence.crashes.add(os.urandom(8).hex(), traceback.format_exc()[-700:])
            time.sleep(0.03)


def note_answer(evidence: Evidence, job: str, result: Result) -> None:
    evidence.answers.add(result.action_id, [job, result.status, result.effect, result.replayed])
    if result.ok:
        evidence.owed.discard(job)


def _started(work: Callable[[], Any]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _set_clock_by(weather: Weather) -> None:
    """All writers share one wall clock, as on one host. Monotonic time does not move with it."""
    true_time = time.time
    time.time = lambda: true_time() - weather.clock_behind
