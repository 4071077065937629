"""Asking for approval through LangGraph's interrupts, whose answers are matched to questions only by their order."""

import threading
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from ledger._errors import ConfigurationError, IllegalTransitionError
from ledger.adapters._frameworks import langchain_values as values
from ledger.adapters._frameworks.calls import Answer, Governor, ModelCall, unanswered


class Questions:
    def __init__(self, governor: Governor) -> None:
        self._governor = governor
        # The calls of one ToolNode share a list of answers, which is not safe for threads.
        self._lock = threading.Lock()

    def hear_again(self, call: ModelCall, request: ToolCallRequest) -> None:
        """A call that once asked takes its answers at every replay, so that no later interrupt gets them."""
        if (known := self._governor.earlier(call)) and known.asked:
            self._hear(call, request, known.id, shown=True)

    def ask(self, call: ModelCall, request: ToolCallRequest, action_id: str) -> None:
        """Pause the graph, unless this call was answered before its own body paused it."""
        shown = any(known.asked for known in self._governor.history(call) if known.id != action_id)
        self._hear(call, request, action_id, shown=shown)

    def _hear(self, call: ModelCall, request: ToolCallRequest, action_id: str, *, shown: bool) -> None:
        store = self._governor.store
        question = {
            "type": "ledger_approval",
            "run_id": call.run.id,
            "action_id": action_id,
            "name": call.name,
            "args": store.action(action_id).arguments,
        }
        with self._lock:
            while True:
                try:
                    said = interrupt(question)
                except GraphInterrupt:
                    if unanswered(store.action(action_id)):
                        raise
                    return
                try:
                    answer, named = _read(said)
                    self._governor.answer(self._meant(call, request, named, action_id if shown else None), answer)
                except (ConfigurationError, IllegalTransitionError) as error:
                    # LangGraph keeps the answer, so raising would fail every later resume too.
                    question["problem"] = str(error)
                if not unanswered(store.action(action_id)):
                    return

    def _meant(self, call: ModelCall, request: ToolCallRequest, named: Any, own: str | None) -> str:
        """The action that an answer is for. It is never guessed."""
        message = values.last(request.state, AIMessage)
        ids = {call.id, *(sibling["id"] or "" for sibling in (message.tool_calls if message else ()))}
        asking = [known.id for each in ids for known in self._governor.under(call.turn, each) if known.asked]
        if named is not None:
            if named not in asking:
                raise ConfigurationError(f"action {named!r} is not one that this turn asked about")
            return str(named)
        # In create_agent, each call has a task and so answers of its own.
        mine = {known.id for known in self._governor.history(call)}
        if own and (values.own_run_id(request.state) or mine.issuperset(asking)):
            return own
        raise ConfigurationError("several calls share this node, so the answer must name its action_id")


def _read(said: Any) -> tuple[Answer, Any]:
    match said:
        case bool():
            return Answer(said), None
        case "approve" | "reject":
            return Answer(said == "approve"), None
        case {"decisions": [Mapping() as only]}:  # As for HumanInTheLoopMiddleware.
            return _read({**{key: value for key, value in said.items() if key != "decisions"}, **only})
        case {"type": "approve" | "reject" as kind}:
            return Answer(kind == "approve", said.get("by"), said.get("message")), said.get("action_id")
    raise ConfigurationError('answer with {"type": "approve"} or {"type": "reject"}, and "by" for who says so')
