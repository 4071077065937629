"""Which ledger run a framework's run belongs to, and the causes that its prompt and its model's text make."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._domain.arguments import required_text
from ledger._domain.text import label
from ledger._errors import ConfigurationError, UnknownIdError
from ledger._gate.commands import Converse, RecordCause, StartRun
from ledger._runtime import processes, run_sync
from ledger._store.location import is_served
from ledger._tools.spec import ToolSpec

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
def inside(ledger_id: str, action_id: str) -> Iterator[None]:
    """An agent that a tool starts within this block gets a child run."""
    lent, launcher = _lent.set(None), _launcher.set((ledger_id, action_id))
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
        self.executor = ledger._executor
        self._gate = self.executor.gate
        self._agent = None if agent is None else required_text(agent, "agent")
        self._version, self._served = agent_version, is_served(self._gate.store.location)

    def lent(self) -> Run | None:
        """The run of an enclosing `using`, under this ledger's policy."""
        if (run := _lent.get()) is None:
            return None
        try:
            return Run(self.executor, self._gate.store.run(run.id).started, attached=True)
        except UnknownIdError:
            raise ConfigurationError(f"run {run.id}, given to using, belongs to another ledger") from None

    def name(self, own: str | None) -> str:
        """Policies go by this name, so none is made up."""
        if name := self._agent or own:
            return name
        raise ConfigurationError("the agent has no name; give it one, or pass agent= to the ledger's adapter")

    def find(self, run_id: str | None, name: str | None, *, unfinished: bool = False) -> Run | None:
        """The run that a framework's saved state names, unless it is another agent's, whose rights differ."""
        try:
            state = self._gate.store.run(run_id or "")
        except UnknownIdError:
            return None
        if not self._is_named(state.started.agent, self.name(name)) or (unfinished and state.finished):
            return None
        if bool(state.started.authenticated) != self._served:
            # Its calls are filed under other ids, so one that has run would run again.
            began = "without a server" if self._served else "through a server"
            raise ConfigurationError(f"run {state.id} began {began}, and can only go on in the same way")
        return Run(self.executor, state.started)

    def _is_named(self, agent: str, name: str) -> bool:
        """A server names a sub-agent within its token."""
        return label(name) in (agent, agent.partition("/")[2] if self._served else None)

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
        tools = list(tools)
        command = StartRun(
            agent=self.name(name),
            agent_version=self._version,
            task=task or prompt or None,
            scope=scope,
            parent=action_id if ledger_id == self._gate.store.ledger_id else None,
            tools={tool.id: tool.digest for tool in tools},
            runner=processes.identity,
            span=processes.current_span(),
            run_id=run_id,
            prompt=prompt,
        )
        started = run_sync(self._gate.runs.start(command))
        if not self._is_named(started.agent, command.agent):
            raise ConfigurationError(f"run {run_id} belongs to another agent than {label(command.agent)!r}")
        run = Run(self.executor, started)
        run_sync(self._gate.conversing.record(Converse(run.id, details=run._offer(tools))))
        return run

    def explain(self, run: Run, turn: str, prompt: str | None, said: Iterable[str]) -> tuple[str, ...]:
        """The causes for a turn's calls: the prompt as goal, then what the model said. Repeating this adds nothing.

        No id is derived from the text, or a guess at it could be confirmed after an erasure.
        """
        goals = (run_sync(self._gate.runs.goal(run.id, prompt)),) if prompt and prompt.strip() else ()
        summary = "\n\n".join(filter(str.strip, said))
        cause_id = self._gate.store.blind("reasoning", run.id, turn)
        reasoning = RecordCause(run.id, "reasoning", summary, goals, cause_id=cause_id)
        return (cause_id,) if summary and run_sync(self._gate.explain(reasoning)) else goals
