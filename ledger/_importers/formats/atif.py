"""The Agent Trajectory Interchange Format, version 1."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ledger._domain.text import label
from ledger._importers.exact import unpacked
from ledger._importers.facts import (
    Answered,
    Asked,
    Called,
    Conversation,
    Described,
    Ended,
    Fact,
    Instructed,
    LoggedRun,
    Noted,
    Referred,
    Said,
    Used,
    damaged,
)
from ledger._importers.formats.anthropic import error_ending
from ledger._importers.formats.counts import counts, miscounted, tokens_within
from ledger._importers.formats.fields import flags_error, items, mapping, name, reads_as_error, text, time_of
from ledger._importers.formats.offers import offered
from ledger._importers.formats.reader import Reader
from ledger._importers.formats.wrappers import score_of
from ledger._importers.identity import digest
from ledger._importers.records import Record, line_of

_DEEPEST = 32


def _results(step: Any) -> list[dict[str, Any]]:
    return [mapping(result) for result in items(mapping(mapping(step).get("observation")).get("results"))]


def _file(reference: str, beside: Path) -> Path:
    path = beside.parent / label(reference)
    # Files that were exported together often got one prefix, which their references lack.
    prefix, found, _ = beside.name.rpartition("trajectory.")
    renamed = beside.parent / f"{prefix}{path.name}"
    return renamed if found and not os.path.exists(path) and os.path.exists(renamed) else path


def referred_files(value: Any, beside: Path) -> Iterator[Path]:
    for step in items(value["steps"]) if Atif.recognises(value) else ():
        for result in _results(step):
            for reference in items(result.get("subagent_trajectory_ref")):
                if path := name(mapping(reference).get("trajectory_path")):
                    yield _file(path, beside)


class Atif(Reader):
    name = "atif"

    @staticmethod
    def recognises(value: Any) -> bool:
        document = mapping(value)
        marked = (name(document.get("schema_version")) or "").upper().startswith("ATIF")
        # Some writers give the version as a bare number.
        marked = marked or ("schema_version" in document and {"session_id", "agent"} <= document.keys())
        return marked and isinstance(document.get("steps"), list)

    def continues(self, value: Any) -> bool:
        return False

    def read(self, record: Record) -> Iterator[Fact]:
        yield from self._trajectory(record.value, record.line, 0, None)

    def _trajectory(self, document: dict[str, Any], line: int, depth: int, launcher: str | None) -> Iterator[Fact]:
        if depth > _DEEPEST or not isinstance(document.get("steps"), list):
            yield damaged(line, f"a sub-agent's trajectory has no steps, or lies over {_DEEPEST} levels deep")
            return
        agent, about = mapping(document.get("agent")), {**mapping(document.get("extra")), **document}
        own = (mapping(step) for step in document["steps"] if not mapping(step).get("is_copied_context"))
        task_key = name(about.get("task_id"), about.get("instance_id"))
        # Session ids are often placeholders, and sub-agents may share their parent's.
        ids = [name(about.get(key)) for key in ("session_id", "trajectory_id", "trial")]
        session = LoggedRun(
            key=() if depth else (self.name, digest(ids, task_key, name(agent.get("name")))),
            agent=name(agent.get("name")) or self.name,
            version=name(agent.get("version")),
            time=time_of(next(own, {}).get("timestamp")),
            task_key=task_key,
            launched_by=launcher,
            line=line,
        )
        score, problems = score_of(about, line)
        yield from problems
        yield Conversation(session=session, facts=lambda: self._steps(document, line, depth), score=score)

    def _steps(self, document: dict[str, Any], start: int, depth: int) -> Iterator[Fact]:
        launchers: dict[str | None, str | None] = {}
        embedded = [mapping(child) for child in items(document.get("subagent_trajectories"))]
        ids = {name(child.get("trajectory_id")) for child in embedded} - {None}
        yield from _about(document, start)
        for number, step in enumerate(document["steps"]):
            line = line_of(step, start)
            if not isinstance(step, dict):
                yield damaged(line, f"step {number + 1} is not an object")
            elif not step.get("is_copied_context"):
                for fact in _step(step, number, line):
                    if not isinstance(fact, tuple):
                        yield fact
                        continue
                    reference, launcher = fact
                    if (child_id := name(reference.get("trajectory_id"))) in ids:
                        launchers.setdefault(child_id, launcher)
                    elif path := name(reference.get("trajectory_path")):
                        yield Referred(_file(path, self.path), line_of(reference, line), True, launcher)
                    else:
                        yield Noted(line, "a sub-agent's trajectory is neither embedded nor given a path")
        for child in embedded:
            launcher = launchers.get(name(child.get("trajectory_id")))
            yield from self._trajectory(child, line_of(child, start), depth + 1, launcher)
        if path := name(document.get("continued_trajectory_ref")):
            yield Ended(None)
            yield Referred(_file(path, self.path), start)


def _about(document: dict[str, Any], line: int) -> Iterator[Fact]:
    agent, about = mapping(document.get("agent")), {**mapping(document.get("extra")), **document}
    own = name(about.get("session_id"), about.get("trajectory_id"))
    yield Described(outside_id=own, trial=name(about.get("trial")), tools=offered(agent.get("tool_definitions")))
    steps = enumerate(map(mapping, document["steps"]))
    counted = [(number, step) for number, step in steps if mapping(step.get("metrics"))]
    for number, step in counted:
        if not step.get("is_copied_context"):
            metrics, time = step["metrics"], time_of(step.get("timestamp"))
            yield from miscounted(metrics, line_of(step, line))
            told = counts(metrics, "prompt_tokens", "completion_tokens", "cached_tokens")
            tokens = tokens_within(*told, *counts(metrics.get("extra"), "cache_creation_input_tokens"))
            model = name(step.get("model_name"), agent.get("model_name"))
            yield Used(identity=str(number), model=model, tokens=tokens if any(tokens) else None, time=time)
    if not counted:
        names = ("total_prompt_tokens", "total_completion_tokens", "total_cached_tokens")
        tokens = tokens_within(*counts(document.get("final_metrics"), *names))
        yield from miscounted(document.get("final_metrics"), line)
        model = name(agent.get("model_name"))
        yield Used(identity="all", model=model, tokens=tokens if any(tokens) else None, summed=True)


def _step(step: dict[str, Any], number: int, line: int) -> Iterator[Fact | tuple[dict[str, Any], str | None]]:
    """Its facts, and each reference to a sub-agent with the call that launched it."""
    time, message, source = time_of(step.get("timestamp")), text(step.get("message")), step.get("source")
    calls = items(step.get("tool_calls"))
    if source == "user" and message:
        yield Asked(message, time, follows_up=True)
    elif source == "agent" or calls:
        if thought := text(step.get("reasoning_content")):
            yield Said(thought, time, thinking=True)
        if message:
            yield Said(message, time)
        if message and not calls:
            yield Ended("completed", time)
    elif source == "system" and message:
        yield Instructed(message, time)
    waiting: dict[str | None, deque[str]] = {}
    for index, call in enumerate(calls):
        if not isinstance(call, dict):
            yield damaged(line, "a tool call is not an object")
            continue
        call_id, ref = name(call.get("tool_call_id")), f"{number}.{index}"
        waiting.setdefault(call_id, deque()).append(ref)
        tool, arguments = name(call.get("function_name")) or "", unpacked(call.get("arguments"))
        at = line_of(call, line)
        yield Called(ref=ref, call_id=call_id, tool=tool, arguments=arguments, line=at, time=time, turn=str(number))
    results = sorted(_results(step), key=lambda result: name(result.get("source_call_id")) is None)
    for left, result in zip(range(len(results), 0, -1), results, strict=True):
        call_id, output = name(result.get("source_call_id")), result.get("content")
        if call_id is not None:
            refs = [waiting[call_id].popleft()] if waiting.get(call_id) else []
        else:
            refs = _take(waiting, everything=left == 1)
        references = items(result.get("subagent_trajectory_ref"))
        yield from ((mapping(reference), refs[0] if refs else None) for reference in references)
        flagged = flags_error(result.get("extra"))
        # The step's time is the call's. The format has none for a result.
        answer = Answered(
            ref="",
            status=error_ending(text(output))[0] if flagged or reads_as_error(output) else "succeeded",
            output=output,
            message=text(output),
            line=line_of(result, line),
        )
        yield from (replace(answer, ref=ref) for ref in refs)
        if not refs and not references:
            yield Noted(answer.line, "an observation matches no call, and is left out")


def _take(waiting: dict[str | None, deque[str]], *, everything: bool) -> list[str]:
    """Results with no id answer the step's open calls in order, and the last one covers all that remain."""
    taken: list[str] = []
    while waiting and (everything or not taken):
        call_id, refs = next(iter(waiting.items()))
        if refs:
            taken.append(refs.popleft())
        else:
            del waiting[call_id]
    return taken
