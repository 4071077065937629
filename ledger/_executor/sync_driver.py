"""Carrying out steps on the caller's thread."""

import threading
import time
from typing import Any

from ledger._executor.jobs import Job
from ledger._executor.journal import Journal
from ledger._executor.steps import Interruption, Steps, T, Wait
from ledger._store.committer import Write


def drive(steps: Steps[T], journal: Journal, interruption: Interruption) -> T:
    job: Job | None = None
    reply: Any = None
    failure: Exception | None = None
    while True:
        try:
            step = steps.throw(failure) if failure else steps.send(reply)
        except StopIteration as end:
            if interruption.caught:
                raise interruption.caught from None
            result: T = end.value
            return result
        reply = failure = None
        if isinstance(step, Wait):
            try:
                if step.job is None:
                    time.sleep(step.seconds)
                    continue
                if step.job is not job:
                    job, finished = step.job, threading.Lock()
                    finished.acquire()
                    job.start_in_thread(finished.release)
                if not job.done:
                    finished.acquire(timeout=step.seconds)
            except BaseException as error:  # Ctrl-C, or whatever a signal handler raised.
                interruption.caught = error
            continue
        try:
            if isinstance(step, Write):
                _commit(step, journal, interruption)
            else:
                reply = step.function()
        except Exception as error:
            failure = error


def _commit(write: Write, journal: Journal, interruption: Interruption) -> None:
    try:
        journal.committer.commit(write)
        journal.announce(write)
    except (KeyboardInterrupt, SystemExit) as error:
        # The same bytes again, which adds nothing if they did get in. A second Ctrl-C gives up.
        interruption.caught = error
        if not write.position:
            journal.committer.commit(write)
            journal.announce(write)
