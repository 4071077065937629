"""One response of a framework's model, as the run's messages and usage."""

from collections.abc import Sequence
from typing import NamedTuple

from ledger._api.run import Run
from ledger._domain.conversation import Tokens
from ledger._gate.commands import Converse, Message, Usage
from ledger._runtime import run_sync
from ledger.adapters._frameworks.runs import Runs


class Turn(NamedTuple):
    id: str
    """As `Runs.explain` is given it for the turn's calls."""
    system: str | None
    prompt: str | None
    said: Sequence[tuple[str, bool]]
    """Each text, and whether it is thinking."""
    calls: Sequence[str]
    model: str | None = None
    provider: str | None = None
    tokens: Tokens | None = None
    seconds: float | None = None


def tokens_of(whole_input: int, output: int, cache_read: int | None, cache_write: int | None) -> Tokens | None:
    """Each framework counts cached tokens as input too. A model that reports nothing has no usage."""
    read, write = cache_read or 0, cache_write or 0
    return Tokens(max(0, whole_input - read - write), output, read, write) if whole_input or output else None


def record_turn(runs: Runs, run: Run, turn: Turn) -> None:
    """Repeating it adds nothing. What the model said before calls is their reasoning, which its messages only cite."""
    gate, said = runs.executor.gate, [(text, thinking) for text, thinking in turn.said if text.strip()]
    causes = runs.explain(run, turn.id, turn.prompt, (text for text, _ in said) if turn.calls else ())
    cause, blind = causes[0] if turn.calls and said and causes else None, gate.store.blind
    messages = [Message(blind("system", run.id), "system", turn.system, follows=run.id)] if turn.system else []
    if len(turn.calls) > 1 and (not said or said[-1][1]):
        said.append(("", False))  # It shows that they were made together.
    for number, (text, thinking) in enumerate(said, 1):
        calls = tuple(turn.calls) if number == len(said) else ()
        message_id = blind("message", run.id, turn.id, str(number))
        messages.append(Message(message_id, "assistant", text, thinking, calls, said_in=cause))
    duration_us = None if turn.seconds is None else max(0, round(turn.seconds * 1e6))
    usage = Usage(blind("usage", run.id, turn.id), turn.model, turn.provider, turn.tokens, duration_us)
    run_sync(gate.conversing.record(Converse(run.id, tuple(messages), (usage,) if turn.tokens else ())))
