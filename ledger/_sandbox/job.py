"""Running a tool in a sandbox. The caller forks a keeper, which forks the tool's process."""

import json
import os
import select
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NoReturn

from ledger._content.reports import Report
from ledger._content.values import Snapshot
from ledger._errors import ToolError
from ledger._runtime.isolation import flush, fork
from ledger._runtime.jobs import Job, NotStartedError
from ledger._sandbox import libc
from ledger._sandbox.answers import Hearing, answer
from ledger._sandbox.keeper import Keeper
from ledger._sandbox.walls import UnenforceableError, Walls


class SandboxedJob(Job):
    grace = 2.0
    is_async = False

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: dict[str, Any],
        signal: threading.Event | None,
        notes: deque[Report],
        walls: Walls,
        freeze: Callable[[Any], Snapshot],
        scratch: str | None = None,
    ) -> None:
        """What the function adds to `notes` in its process is added here too. `freeze` runs there, on its value.

        `scratch` is where to make the temporary folder, which goes only once the sandbox is empty.
        """
        super().__init__(function, arguments, signal)
        self._notes, self._walls, self._freeze, self._scratch = notes, walls, freeze, scratch
        self._stop_fd: int | None = None
        self._stop_lock = threading.Lock()

    def call(self) -> Any:
        """The value's `Snapshot`, or a value that raises the reason why it has none when it is frozen."""
        hearing = Hearing(self._notes)
        verdict = self._kept(hearing)
        if verdict is None:
            raise ToolError("execution_failed", "the sandbox's keeper was killed, so what the tool started may live on")
        if isinstance(verdict, str):
            raise ToolError("sandbox_unavailable", verdict, effect="none")
        if hearing.garbled:
            raise ToolError("execution_failed", "the tool's process sent something that is no answer, or too much")
        if hearing.ending is None:
            cause = "was killed" if self._stopping else f"died with status {verdict}"
            raise ToolError("execution_failed", f"the tool's process {cause}")
        if isinstance(hearing.ending, ToolError):
            raise hearing.ending
        return hearing.ending

    def _kept(self, hearing: Hearing) -> int | str | None:
        """The keeper's verdict: the tool's exit status, or why it did not run."""
        with ExitStack() as stack:
            flush()
            try:
                self._stop_fd = stop = os.eventfd(0)
                stack.callback(self._close_stop)
                (answers, answering), (verdicts, telling) = _pipe(stack), _pipe(stack)
                self.stop_with(self._tell_to_stop)
                caller, keeper = os.getpid(), fork()
            except OSError as error:
                raise NotStartedError(str(error)) from None
            if keeper == 0:
                self._keep(Keeper(self._walls, caller, stop, self._scratch), answering, telling)
            try:
                self._listen(hearing, answers, keeper, stack)
            finally:
                self._tell_to_stop()
                with suppress(ChildProcessError):  # The program ignores SIGCHLD, or reaps children itself.
                    os.waitpid(keeper, 0)
            while not hearing.garbled and (data := _read(answers)):
                hearing.take(data)
            verdict: int | str | None = json.loads(_read(verdicts) or b"null")
            return verdict

    def _listen(self, hearing: Hearing, answers: int, keeper: int, stack: ExitStack) -> None:
        # Other forks may hold a pipe open, so its end would say nothing of the keeper's.
        with suppress(ProcessLookupError):
            stack.callback(os.close, keeper_gone := libc.pidfd(keeper))
            poll = select.poll()
            poll.register(answers, select.POLLIN)
            poll.register(keeper_gone, select.POLLIN)
            while not hearing.garbled and keeper_gone not in dict(poll.poll()):
                hearing.take(_read(answers))

    def _keep(self, keeper: Keeper, answering: int, telling: int) -> NoReturn:
        verdict: int | str
        try:
            body = partial(answer, Job(self.function, self.arguments), self._notes, self._freeze, answering)
            try:
                verdict = keeper.run(body, [answering], [telling])
            except UnenforceableError as error:
                verdict = str(error)[:300]  # It must fit the smallest pipe, which is read only afterwards.
            os.write(telling, json.dumps(verdict).encode())
        finally:
            os._exit(0)

    def _tell_to_stop(self) -> None:
        with self._stop_lock:
            if self._stop_fd is not None:
                os.eventfd_write(self._stop_fd, 1)

    def _close_stop(self) -> None:
        with self._stop_lock:
            if self._stop_fd is not None:
                os.close(self._stop_fd)
            self._stop_fd = None


def _pipe(stack: ExitStack) -> tuple[int, int]:
    reading, writing = os.pipe()
    stack.callback(os.close, reading)
    stack.callback(os.close, writing)
    os.set_blocking(reading, False)
    return reading, writing


def _read(pipe: int) -> bytes:
    try:
        return os.read(pipe, 2**16)
    except BlockingIOError:
        return b""
