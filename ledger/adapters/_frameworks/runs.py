"""Which ledger run a framework's run belongs to, and the causes that its prompt and its model's text make."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ledger import _clock as clock
from ledger._domain.causes import CauseKind, CauseRecorded
from ledger._domain.run import RunStarted
from ledger._domain.text import label
from ledger._errors import ConfigurationError, ConflictError, UnknownIdError
from ledger._executor.services import Services
from ledger._executor.tool_spec import ToolSpec
from ledger._facade.run import Run
from ledger._facade.starting import run_started

_lent: ContextVar[Run | None] = ContextVar("ledger_lent_run", default=None)
_launcher: ContextVar[tuple[str, str] | None] = ContextVar("ledger_launching_action", default=None)


@contextmanager
def using(run: Run) -> Iterator[Run]:
    """Within this block, governed agents record into `run`, act as its agent, and leave finishing it to you."""
    if not isinstance(run, Run):
        raise ConfigurationError(f"using takes a run from Ledger.run or Ledger.attach, not {run!r}")
    token = _lent.set(run)
    try:
        yield run
    finally:
        _lent.reset(token)


@contextmanager
def inside(services: Services, action_id: str) -> Iterator[None]:
    """An agent that a tool starts within this block gets a child run."""
    lent, launcher = _lent.set(None), _launcher.set((services.store.ledger_id, action_id))
    try:
        yield
    finally:
        _lent.reset(lent)
        _launcher.reset(launcher)


class Runs:
    """Holds no state of any run, so that one adapter can serve many at once and in any process."""

    def __init__(self, services: Services, agent: str | None, agent_version: str | None) -> None:
        self._services = services
        self._agent = agent
        self._version = agent_version

    def lent(self) -> Run | None:
        """The run of an enclosing `using`, under this ledger's policy."""
        run = _lent.get()
        if run and run._services.store.ledger_id != self._services.store.ledger_id:
            raise ConfigurationError(f"run {run.id}, given to using, belongs to another ledger")
        return run and Run(self._services, run._scope.started, attached=True)

    def name(self, own: str | None) -> str:
        """Policies go by this name, so none is made up."""
        if name := self._agent or own:
            return name
        raise ConfigurationError("the agent has no name; give it one, or pass agent= to the ledger's adapter")

    def find(self, run_id: str | None, name: str | None, *, unfinished: bool = False) -> Run | None:
        """The run that a framework's saved state names, unless it is another agent's, whose rights differ."""
        try:
            state = self._services.store.run(run_id or "")
        except UnknownIdError:
            return None
        if state.started.agent != label(self.name(name)) or (unfinished and state.finished):
            return None
        _ = self._services.policy_digest
        return Run(self._services, state.started)

    def start(self, name: str | None, prompt: str | None, tools: Iterable[ToolSpec], run_id: str | None = None) -> Run:
        """With a `run_id`, rivals get the same run."""
        ledger_id, action_id = _launcher.get() or (None, None)
        started = run_started(
            self._services,
            agent=self.name(name),
            agent_version=self._version,
            task=prompt or None,
            parent=action_id if ledger_id == self._services.store.ledger_id else None,
            tools={tool.id: tool.digest for tool in tools} or None,
        )
        if run_id:
            started = started.model_copy(update={"originator_id": run_id, "run_id": run_id})
        try:
            self._services.journal.append([started, *self._chain(started, "", prompt, ())])
        except ConflictError:
            if rival := self.find(run_id, name):
                return rival
            raise ConfigurationError(f"run {run_id} belongs to another agent than {started.agent!r}") from None
        return Run(self._services, started)

    def explain(self, run: Run, turn: str, prompt: str | None, said: Iterable[str]) -> tuple[str, ...]:
        """The causes for a turn's calls: the prompt as goal, then what the model said. Repeating this adds nothing."""
        chain = self._chain(run._scope.started, turn, prompt, said)
        for cause in chain:
            if self._services.store.latest(cause.originator_id) is None:
                with suppress(ConflictError):  # A parallel call of the same turn came first.
                    self._services.journal.append([cause])
        return tuple(cause.originator_id for cause in chain[-1:])

    def _chain(self, run: RunStarted, turn: str, prompt: str | None, said: Iterable[str]) -> list[CauseRecorded]:
        links: list[tuple[CauseKind, str, str]] = [("goal", "", prompt or "")]
        links.append(("reasoning", turn, "\n\n".join(filter(str.strip, said))))
        chain: list[CauseRecorded] = []
        for kind, place, summary in links:
            if summary.strip():
                cause = CauseRecorded(
                    originator_id=self._services.store.blind("cause", run.run_id, place, summary),
                    timestamp=clock.now(),
                    run_id=run.run_id,
                    kind=kind,
                    causes=tuple(earlier.originator_id for earlier in chain) or None,
                    content=self._services.redaction.content(summary=summary),
                )
                chain.append(cause)
        return chain
