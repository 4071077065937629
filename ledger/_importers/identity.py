"""What makes a fact of a log the same fact again. It is stored format: a change here records old logs twice.

So is all that a reader puts in: the format's name, a session's key, and the ids, text, arguments and times of facts.
How a reader judges an outcome is left out, so that it can improve. `tests/importers/frozen` holds all this in place.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from ledger._importers.facts import Answered, Asked, Called, Conversation, Said

Key = tuple[str, ...]
"""What the stream of a claim is derived from."""


def digest(*values: Any) -> str:
    """The same for equal values, however their files were formatted."""
    text = json.dumps(values, sort_keys=True, ensure_ascii=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def of_run(session_key: tuple[str, ...]) -> Key:
    return ("run", *session_key)


def of_goal(run_id: str, request: Asked, repeat: int = 0) -> Key:
    """`repeat` counts the equal ones before it in its file."""
    said = request.digest or digest(request.text, request.identity)
    return ("aside" if request.aside else "goal", run_id, said, str(repeat))


def of_call(run_id: str, call: Called, repeat: int = 0) -> Key:
    # A span is the same call even if it now proves to be a sub-agent's.
    return (
        "call",
        call.trace_id or run_id,
        call.digest or digest(call.call_id, call.tool, call.arguments, call.identity),
        str(repeat),
    )


def of_score(run_id: str) -> Key:
    return ("score", run_id)


def of_tip(beginning: str, copy: int, score: float | None) -> Key:
    """Of a conversation that ended here when it was imported. `copy` counts the equal ones before it in its file."""
    return ("tip", beginning, str(copy), json.dumps(score))


def beginnings(conversation: Conversation) -> Iterator[str]:
    """A digest of the conversation as it stood at first, and after each thing that was said or done."""
    chain = digest(conversation.session.key)
    yield chain
    for fact in conversation.facts():
        match fact:
            case Asked(aside=False):
                chain = digest(chain, "asked", fact.text, fact.time)
            case Said():
                chain = digest(chain, "said", fact.text, fact.time)
            case Called():
                chain = digest(chain, "called", fact.call_id, fact.tool, fact.arguments, fact.time)
            case Answered():
                chain = digest(chain, "answered", fact.output)
            case _:
                continue
        yield chain
