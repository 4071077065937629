"""The ledger: a store, the tools that may be called, and the policy over them."""

import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self

from ledger import _clock as clock
from ledger._api.private import own_paths, private_paths
from ledger._api.run import Run
from ledger._content.redaction import Redaction, Redactor
from ledger._domain.arguments import positive, required_text
from ledger._domain.conversation import checked_labels
from ledger._domain.erasure import Basis, Request
from ledger._domain.event import Event
from ledger._domain.result import Effect, Result
from ledger._domain.retention import Change
from ledger._domain.times import shifted
from ledger._errors import ConfigurationError, StoreError, UnknownIdError
from ledger._executor import recovery
from ledger._executor.executor import Executor
from ledger._executor.intent import ToolRequest, ids_of
from ledger._gate.commands import Converse, Details, StartRun
from ledger._gate.gate import Gate
from ledger._gate.journal import Journal, Observer, Observers
from ledger._policy.authority import Authority
from ledger._policy.protocol import Policy
from ledger._proof.automatic import Sealing
from ledger._proof.checkpoint import Checkpoint
from ledger._runtime import processes, run_async, run_sync
from ledger._store import Store
from ledger._store.location import is_served
from ledger._tools.tool import DEFAULT_TIMEOUT_MS, Registry, Tool

if TYPE_CHECKING:
    from ledger._proof.erasure import Erasure
    from ledger._remote.gate import AnyGate, RemoteGate


class Ledger:
    """Opens a SQLite file or a `postgresql://` URL, and unless `create` is False makes the ledger if it is missing.

    With the address of a server, tools run here and the server decides and records. `token` defaults to `LEDGER_TOKEN`.
    The policy is then the server's, and each `by` is taken from the token.

    With no policy every call is denied; with several, the strictest wins. Threads, tasks and forks may share it.
    With `seal` False it signs nothing by itself, and `seal()` still works.
    With `messages` False it keeps none of what the model says. Prompts, calls and usage are still recorded.
    What people do to a call, such as `approve`, raises `IllegalTransitionError` if the record forbids it.
    """

    def __init__(
        self,
        path_or_url: str | os.PathLike[str] = "ledger.db",
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        policy: Policy | Sequence[Policy] | None = None,
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
        tool_timeouts_ms: Mapping[str, int] | None = None,
        redaction: Redaction | bool = True,
        observers: Iterable[Observer | Callable[[Event], object]] = (),
        create: bool = True,
        seal: bool = True,
        token: str | None = None,
        messages: bool = True,
    ) -> None:
        registry, authority = Registry(tools, timeout_ms, tool_timeouts_ms), Authority(policy)
        self._served = is_served(path_or_url)
        self._remote: RemoteGate | None = None
        self._gate: AnyGate
        if self._served:
            if authority.digest or redaction is not True:
                raise ConfigurationError("a server has its own policy and redaction; give neither with its address")
            from ledger._remote import gate

            self._gate = self._remote = gate.RemoteGate(
                os.fspath(path_or_url), token, Observers(observers), messages=messages
            )
        else:
            if token is not None:
                raise ConfigurationError("a token goes with the http:// or https:// address of a server")
            authority.check_tools(lambda: {tool.id: tool.facts() for tool in registry.tools.values()})
            redactor, store = Redactor(redaction), Store(path_or_url, "create" if create else "write")
            self._gate = Gate(store, authority, redactor, Journal(store, observers), messages=messages)
            self._sealing = Sealing(store, automatic=seal)
            self._gate.journal.on_commit = self._sealing.notice
        self._executor = Executor(self._gate, registry, own_paths(path_or_url), private_paths(path_or_url, policy))

    @property
    def _local(self) -> Gate:
        if not isinstance(self._gate, Gate):
            raise ConfigurationError("this needs the store itself, and not a server's address")
        return self._gate

    @property
    def _store(self) -> Store:
        return self._local.store

    def __repr__(self) -> str:
        return f"<Ledger {self._remote.store.location if self._remote else self._store.database.location}>"

    def run(
        self,
        *,
        agent: str,
        agent_version: str | None = None,
        task: str | None = None,
        task_key: str | None = None,
        scope: Any = None,
        subjects: Iterable[str] = (),
        parent: Any = None,
        labels: Mapping[str, str] | None = None,
    ) -> Run:
        """Start a run. `subjects` are the people whose data it handles, by which it can later be erased.

        `parent` is a run, or the action that launched this one (a result, a `ToolContext` or an id).
        `labels` are for finding and comparing runs. They can never be erased.
        """
        labels = checked_labels({} if labels is None else labels)
        parents = () if parent is None else ids_of(parent, "parent")
        if parent is not None and len(parents) != 1:
            raise UnknownIdError(f"the parent {', '.join(parents)} is neither a run nor an action of this ledger")
        command = StartRun(
            agent=agent,
            agent_version=agent_version,
            task=task,
            task_key=task_key,
            scope=scope,
            subjects=(subjects,) if isinstance(subjects, str) else tuple(subjects or ()),
            parent=parents[0] if parents else None,
            tools={tool.id: tool.digest for tool in self._executor.registry.tools.values()},
            runner=processes.identity,
            span=processes.current_span(),
            leased=True,
        )
        started = run_sync(self._gate.runs.start(command))
        if labels:
            run_sync(self._gate.conversing.record(Converse(started.run_id, details=(Details(clock.new_id(), labels),))))
        return Run(self._executor, started)

    def attach(self, run_id: str) -> Run:
        """Join a run that any process started. Leaving this one's block does not finish it."""
        started = self._gate.store.run(run_id).started
        with suppress(StoreError):  # One who may only read can still attach.
            run_sync(self._gate.runs.join(started))
        return Run(self._executor, started, attached=True)

    def resume(
        self, action_id: str, *, input: Any = None, wait_ms: int | None = None, cancel: threading.Event | None = None
    ) -> Result:
        """Run an approved call, if the policy still allows it. For any other, say where it stands.

        `input` is needed if secrets were removed from the record. It must be the input that was approved.
        """
        return run_sync(self._resuming(action_id, input, wait_ms), cancel)

    async def aresume(
        self, action_id: str, *, input: Any = None, wait_ms: int | None = None, cancel: threading.Event | None = None
    ) -> Result:
        return await run_async(self._resuming(action_id, input, wait_ms), cancel)

    def _resuming(self, action_id: str, input: Any, wait_ms: int | None) -> Coroutine[Any, Any, Result]:
        if wait_ms is not None:
            positive(wait_ms, "wait_ms")
        return self._executor.resume(action_id, _original(input), wait_ms=wait_ms)

    def reconcile(self, action_id: str, *, input: Any = None) -> Effect:
        """Measure a watched call whose process died, and ask its tool's reconcile function. Returns the effect."""
        action = self._gate.store.action(action_id)
        return run_sync(recovery.reconcile(self._executor, action, _original(input))).effect

    def compensate(self, run_id: str, *, cancel: threading.Event | None = None) -> list[Result]:
        """Undo the applied effects of a run and its children, newest first, where their tools declare how.

        It stops at the first result that is not a success. Call it again to go on, after a crash too.
        """
        return run_sync(recovery.compensate(self._executor, run_id), cancel)

    async def acompensate(self, run_id: str, *, cancel: threading.Event | None = None) -> list[Result]:
        return await run_async(recovery.compensate(self._executor, run_id), cancel)

    def approve(
        self,
        action_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        session: Literal["command", "rule"] | None = None,
    ) -> None:
        """Let a pending call run once, with the input that it asked with. `resume` then runs it.

        `by` is needed, and only asserted, unless a server takes it from the token.
        With `session`, the same call, or all that the same rule asks about, may also run for the rest of its session.
        """
        run_sync(self._gate.approve(action_id, by, reason, session))

    def reject(self, action_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Refuse a pending call, or end the approval that it was given for its session."""
        run_sync(self._gate.reject(action_id, by, reason))

    def resolve(
        self, action_id: str, *, effect: Literal["applied", "none"], by: str | None = None, evidence: Any = None
    ) -> None:
        """Say what an unknown effect turned out to be. The recorded status stays as it is."""
        run_sync(self._gate.resolve(action_id, effect, by, evidence))

    def cancel(self, run_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Stop a run and its children: new calls are refused, waiting ones end, and running ones get the signal."""
        run_sync(self._gate.runs.cancel(run_id, by, reason))

    def evaluate(
        self,
        judged: Any,
        /,
        *,
        by: str | None = None,
        score: float | None = None,
        note: str | None = None,
        attributed_to: Any = None,
    ) -> str:
        """Attach a score or a note to a run or an action. `attributed_to` is the cause to blame for a missed goal."""
        (subject_id,) = ids_of([judged], "evaluate")
        blamed = None if attributed_to is None else ids_of([attributed_to], "attributed_to")[0]
        return run_sync(self._gate.runs.evaluate(subject_id, by, score, note, blamed))

    def seal(self, *, timestamp: str | None = None) -> Checkpoint:
        """Sign the log as it stands, making the key if need be. A log that contradicts a seal is a `ProofError`.

        `timestamp` is the URL of an RFC 3161 authority, which is asked to vouch that the log exists by now.
        """
        if timestamp is None:
            return self._remote.seal() if self._remote else self._sealing.seal()
        from ledger._gate import stamping
        from ledger._proof.timestamps import Authority

        if self._remote:
            raise ConfigurationError("a server gets its own timestamps; start it with --timestamp")
        authority, checkpoint = Authority(timestamp), self._sealing.seal()
        stamped = stamping.timestamp(self._store, self._local.journal, authority, checkpoint)
        return self._sealing.seal() if stamped else checkpoint

    def erase(
        self,
        *,
        subject: str | None = None,
        run_id: str | None = None,
        older_than: timedelta | None = None,
        reason: str,
        by: str | None = None,
        dry_run: bool = False,
        mentions: bool = False,
        override_retention: str | None = None,
    ) -> "Erasure":
        """Destroy, for good, the content of a subject's runs or of one run (with their children), or of old runs.

        A hold makes erasing by `run_id` raise. Otherwise held runs are passed over, and listed in the result.
        So are other runs that mention the subject, unless `mentions` erases those too.
        A run within the minimum retention makes it raise, unless a subject's request says why in `override_retention`.
        """
        from ledger._watch.telling import with_kept_files

        request = Request(*_choice(subject, run_id, older_than), mentions, override_retention)
        erasure = run_sync(self._gate.custody.erase(request, by, reason, dry_run))
        return run_sync(with_kept_files(self._gate, erasure))

    def add_subjects(self, run_id: str, subjects: Iterable[str], *, by: str | None = None) -> int:
        """Name further people whose data a run handled, at any time. Returns how many of them were new."""
        people = [required_text(one, "a subject") for one in ([subjects] if isinstance(subjects, str) else subjects)]
        return run_sync(self._gate.custody.add_subjects(run_id, people, by))

    def set_retention(
        self,
        *,
        minimum: timedelta | None = None,
        maximum: timedelta | None = None,
        lift_minimum: bool = False,
        lift_maximum: bool = False,
        reason: str | None = None,
        by: str | None = None,
    ) -> None:
        """Refuse to erase a run within `minimum` of its last activity, and have a server erase it after `maximum`.

        A bound that is neither given nor lifted stays as it is. `projections.retention` says what stands.
        """
        changes = _change("minimum", minimum, lift_minimum), _change("maximum", maximum, lift_maximum)
        if changes == ("keep", "keep"):
            raise ConfigurationError("give a minimum or a maximum, or lift one")
        run_sync(self._gate.custody.retain(*changes, by, reason))

    def hold(self, run_id: str, *, reason: str | None = None, by: str | None = None) -> None:
        """Keep a run and its descendants from being erased until `lift_hold`."""
        run_sync(self._gate.custody.hold(run_id, True, by, reason))

    def lift_hold(self, run_id: str, *, reason: str | None = None, by: str | None = None) -> None:
        """End the hold that was placed on this run. One on an ancestor still applies."""
        run_sync(self._gate.custody.hold(run_id, False, by, reason))

    def close(self) -> None:
        """Seal what is new and release the store. Later use opens it again, so a late outcome is not lost."""
        if self._remote:
            self._remote.close()
        else:
            self._sealing.close()
            self._store.close()

    def __enter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        import asyncio

        await asyncio.to_thread(self.close)


def _original(input: Any) -> ToolRequest | None:
    return None if input is None else ToolRequest("", input)


def _change(name: str, period: timedelta | None, lift: bool) -> Change:
    if period is None:
        return "lift" if lift else "keep"
    if lift:
        raise ConfigurationError(f"either set the {name} or lift it")
    if not isinstance(period, timedelta):
        raise ConfigurationError(f"the {name} must be a timedelta, not {period!r}")
    return period // timedelta(milliseconds=1)


def _choice(subject: str | None, run_id: str | None, older_than: timedelta | None) -> tuple[Basis, str]:
    if [subject, run_id, older_than].count(None) != 2:
        raise ConfigurationError("say what to erase with exactly one of subject, run_id and older_than")
    if subject is not None:
        return "subject", required_text(subject, "a subject")
    if run_id is not None:
        return "run", run_id
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise ConfigurationError(f"older_than must be a timedelta that is not negative, not {older_than!r}")
    try:
        return "age", shifted(clock.now(), -older_than.total_seconds())
    except OverflowError:
        raise ConfigurationError(f"{older_than.days} days ago is before the year 1") from None
