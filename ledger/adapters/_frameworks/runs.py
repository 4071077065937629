"""Which ledger run a framework's run belongs to, and the causes that its prompt and its model's text make."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ledger import _clock as clock
from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._api.starting import run_started
from ledger._domain.arguments import required_text
from ledger._domain.causes import CauseKind, CauseRecorded
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.text import label
from ledger._errors import ConfigurationError, ConflictError, UnknownIdError
from ledger._executor.services import Services
from ledger._executor.tool_spec import ToolSpec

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

    def __init__(self, ledger: Ledger, agent: str | None, agent_version: str | None) -> None:
        if not isinstance(ledger, Ledger):
            raise ConfigurationError(f"an adapter takes a Ledger, not {ledger!r}")
        self.services = ledger._services
        self._agent = None if agent is None else required_text(agent, "agent")
        self._version = agent_version

    def lent(self) -> Run | None:
        """The run of an enclosing `using`, under this ledger's policy."""
        run = _lent.get()
        if run and run._services.store.ledger_id != self.services.store.ledger_id:
            raise ConfigurationError(f"run {run.id}, given to using, belongs to another ledger")
        return run and Run(self.services, run._scope.started, attached=True)

    def name(self, own: str | None) -> str:
        """Policies go by this name, so none is made up."""
        if name := self._agent or own:
            return name
        raise ConfigurationError("the agent has no name; give it one, or pass agent= to the ledger's adapter")

    def find(self, run_id: str | None, name: str | None, *, unfinished: bool = False) -> Run | None:
        """The run that a framework's saved state names, unless it is another agent's, whose rights differ."""
        try:
            state = self.services.store.run(run_id or "")
        except UnknownIdError:
            return None
        if state.started.agent != label(self.name(name)) or (unfinished and state.finished):
            return None
        self.services.record_policy()
        return Run(self.services, state.started)

    def start(
        self,
        name: str | None,
        prompt: str | None,
        tools: Iterable[ToolSpec],
        run_id: str | None = None,
        *,
        task: str | None = None,
        scope: object = None,
    ) -> Run:
        """With a `run_id`, rivals get the same run. A prompt is its goal, and by default its task."""
        ledger_id, action_id = _launcher.get() or (None, None)
        started = run_started(
            self.services,
            agent=self.name(name),
            agent_version=self._version,
            task=task or prompt or None,
            scope=scope,
            parent=action_id if ledger_id == self.services.store.ledger_id else None,
            tools={tool.id: tool.digest for tool in tools} or None,
        )
        if run_id:
            started = started.model_copy(update={"originator_id": run_id, "run_id": run_id})
        goal = self._cause(started.run_id, "goal", _goal_id(started.run_id, 1), prompt or "")
        try:
            self.services.journal.append([started, goal] if goal else [started])
        except ConflictError:
            if rival := self.find(run_id, name):
                return rival
            raise ConfigurationError(f"run {run_id} belongs to another agent than {started.agent!r}") from None
        return Run(self.services, started)

    def explain(self, run: Run, turn: str, prompt: str | None, said: Iterable[str]) -> tuple[str, ...]:
        """The causes for a turn's calls: the prompt as goal, then what the model said. Repeating this adds nothing.

        No id is derived from the text, or a guess at it could be confirmed after an erasure.
        """
        goals = self._goal(run.id, prompt or "")
        cause_id, summary = self.services.store.blind("reasoning", run.id, turn), "\n\n".join(filter(str.strip, said))
        reasoning = self._cause(run.id, "reasoning", cause_id, summary, goals)
        return (self._record_once(reasoning).originator_id,) if reasoning else goals

    def _goal(self, run_id: str, prompt: str) -> tuple[str, ...]:
        """A lent run may see many prompts, which are numbered as they come."""
        number, goal = 1, self._cause(run_id, "goal", _goal_id(run_id, 1), prompt)
        while goal:
            known = self._record_once(goal)
            if known.erased or known.said("summary") == goal.said("summary"):
                return (goal.originator_id,)
            number += 1
            goal = goal.model_copy(update={"originator_id": _goal_id(run_id, number)})
        return ()

    def _record_once(self, cause: CauseRecorded) -> Event:
        """The cause that stands under this one's id."""
        while (known := self.services.store.latest(cause.originator_id)) is None:
            with suppress(ConflictError):  # A parallel call came first.
                self.services.journal.append([cause])
        return known

    def _cause(
        self, run_id: str, kind: CauseKind, cause_id: str, summary: str, causes: tuple[str, ...] = ()
    ) -> CauseRecorded | None:
        if not summary.strip():
            return None
        return CauseRecorded(
            originator_id=cause_id,
            timestamp=clock.now(),
            run_id=run_id,
            kind=kind,
            causes=causes or None,
            prompted=kind == "goal" or None,
            content=self.services.redaction.content(summary=summary),
        )


def _goal_id(run_id: str, number: int) -> str:
    return derived_id("goal", run_id, str(number))
