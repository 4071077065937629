"""At the end of a turn, recording the messages and the usage that the agent's log has gained.

No hook remembers how far it read. The log is read from its end, back to a response that is on record.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count

from ledger._domain.event import Event
from ledger._domain.hooked import call_source, prompts_source
from ledger._gate.commands import Converse, Details, Message, Usage
from ledger._importers import identity
from ledger._importers.details import told
from ledger._importers.facts import Asked, Called, Described
from ledger._importers.hearing import Heard, heard
from ledger._importers.sifting import TAILS
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import AgentSession

_ANSWERING = ("Stop", "SubagentStop")
_UNHEARD_PROMPTS = 8
"""How many of a run's latest prompts may be missing from its log."""
_LOOKED_BACK = 200


async def record_turn(session: AgentSession, payload: Payload, path: str | None, keeps_messages: bool) -> None:
    gate = session.gate
    for run_id in gate.store.claimed(session.key)[-1:]:
        read, start, known = _read(session, path)
        usage = tuple(one for one in read[start:] if isinstance(one, Usage))
        if gate.store.run(run_id).started.erased:  # The log must not bring back what was erased.
            await gate.conversing.record(Converse(run_id, usage=usage))
            return
        messages: list[Message] = []
        if keeps_messages and gate.conversing.keeps_messages:
            messages = await _messages(session, run_id, read, start, known)
            messages += _early_answer(session, payload, read)
        details = tuple(_details(session, payload, run_id, read))
        await gate.conversing.record(Converse(run_id, tuple(messages), usage, details))


def _read(session: AgentSession, path: str | None) -> tuple[list[Heard], int, dict[str, Event]]:
    """With the place from which it can be trusted, and what is on record of it."""
    for size in TAILS:
        lines, whole = session.tail(path, size) if path else ([], True)
        read = heard(lines, session.vendor, session.imported_key)
        known = session.gate.conversing.recorded([one.id for one in read if isinstance(one, Message | Usage)])
        # Before that, the reader may lack what earlier lines would have told it.
        counted = (at for at, one in enumerate(read) if isinstance(one, Usage) and one.tokens and one.id in known)
        if (start := 0 if whole else next(counted, None)) is not None:
            break
    return read, start or 0, known


async def _messages(
    session: AgentSession, run_id: str, read: list[Heard], start: int, known: dict[str, Event]
) -> list[Message]:
    """Those that are new, each with what it follows."""
    if all(one.id in known for one in read[start:] if isinstance(one, Message)):
        return []
    goals, found = _goals(session, run_id, read), []
    last, calls = None if start else run_id, list[Called]()
    for at, one in enumerate(read):
        if isinstance(one, Called):
            calls.append(one)
        elif at in goals:
            last, calls = goals[at], []
        elif isinstance(one, Message) and at >= start:
            if (place := await _place(session, one, known)) is None:
                actions = [_action(session, call) for call in calls]
                if all(actions):  # Hooks hear of parallel calls in any order.
                    last = max(filter(None, actions), key=partial(_position, session), default=last)
                else:  # The log has no id for a call that was blocked inside a script.
                    later = (goals.get(on) or _action(session, read[on]) for on in range(at, len(read)))
                    last = _before(session, run_id, later) or last
                found.append(one._replace(follows=last, calls=tuple(_made(read, at))))
            last, calls = place or one.id, []
    return found


async def _place(session: AgentSession, message: Message, known: dict[str, Event]) -> str | None:
    """The event that has this message on record, if any has."""
    if event := known.get(message.id):
        return str(getattr(event, "subject_id", message.id))
    if message.role != "assistant" or message.thinking:
        return None
    answers, listed, early = _next_early(session, message.text)
    if not session.gate.store.version(early):
        return None
    await session.gate.conversing.match(message.id, early, answers, listed)
    return early


def _next_early(session: AgentSession, text: str) -> tuple[str, int, str]:
    answers = session.imported_key(identity.of_answers(session.key, text))
    listed = session.gate.store.version(answers)
    return answers, listed, session.imported_key(identity.of_early_answer(answers, listed))


def _early_answer(session: AgentSession, payload: Payload, read: list[Heard]) -> Iterator[Message]:
    """The agent may call the hook before it has written its answer to the log."""
    answer = payload.text("last_assistant_message") if payload.event in _ANSWERING else None
    closing = ""
    for one in read:
        if isinstance(one, Asked | Called):
            closing = ""
        elif isinstance(one, Message) and one.role == "assistant" and not one.thinking:
            closing += "".join(one.text.split())
    if answer and "".join(answer.split()) not in closing:
        yield Message(_next_early(session, answer)[2], "assistant", answer)


def _goals(session: AgentSession, run_id: str, read: list[Heard]) -> dict[int, str]:
    """The goal of each request, by its place. The log may spell the latest otherwise, as it does a slash command."""
    store, asked = session.gate.store, {at: one for at, one in enumerate(read) if isinstance(one, Asked)}
    claims = store.events.get(prompts_source(run_id), desc=True, limit=len(asked) + _UNHEARD_PROMPTS)
    goals = [store.stream(str(getattr(claim, "subject_id", "")))[0] for claim in claims]
    left = {goal.originator_id: str(goal.said("summary", "")).strip() for goal in goals}
    found: dict[int, str] = {}
    for at in reversed(asked):
        words = session.gate.redactor.text(asked[at].text).strip()
        if goal_id := next((goal_id for goal_id, summary in left.items() if summary == words), None):
            found[at] = goal_id
            del left[goal_id]
    unmatched = [at for at in asked if at > max(found, default=-1)]
    if unmatched and goals and goals[0].originator_id in left:
        found[unmatched[0]] = goals[0].originator_id
    return found


def _action(session: AgentSession, call: Heard) -> str | None:
    call_id = call.call_id if isinstance(call, Called) else None
    return next(reversed(session.gate.store.claimed(call_source(session.key, call_id))), None) if call_id else None


def _position(session: AgentSession, stream_id: str) -> int:
    return session.gate.store.stream(stream_id)[0].position or 0


def _before(session: AgentSession, run_id: str, anchors: Iterable[str | None]) -> str | None:
    """The run's last call or prompt before the first of these, or else its last of all."""
    store = session.gate.store
    following = next((_position(session, one) for one in anchors if one), None)
    positions = store.search.last_filed(run_id, _LOOKED_BACK, following)
    found = store.search.rows(positions=positions, topics=["action.started", "cause.recorded"])
    return str(found[-1].originator_id) if found else None


def _made(read: list[Heard], message: int) -> Iterator[str]:
    """The calls of the same response."""
    for at in count(message + 1):
        if at == len(read) or isinstance(one := read[at], Message | Usage | Asked):
            return
        if isinstance(one, Called) and one.call_id:
            yield one.call_id


def _details(session: AgentSession, payload: Payload, run_id: str, read: list[Heard]) -> Iterator[Details]:
    own = Described(cwd=payload.text("cwd"), outside_id=payload.text("agent_id") or payload.text("session_id"))
    found: dict[str, Details] = {}
    for fact in (*(one for one in read if isinstance(one, Described)), own):
        for name, value in told(fact):
            key = session.imported_key(identity.of_detail(run_id, name, value))
            found.setdefault(key, Details(key, **{name: value}))
    return iter(found.values())
