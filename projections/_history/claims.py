"""Answers that say that tests pass, where the record does not bear that out. All of it is inferred from wording."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ledger._domain.action import Action
from ledger._domain.findings import CheckRecorded
from projections._history.conversation import Spoken, conversation
from projections._history.fold import History, predates_correction

_TESTS = r"\b(?:tests?|test suites?|specs?)\b"
_CLAIM = re.compile(
    rf"{_TESTS}[*_`]*(?: (?:are|is|all|now|still|also|continue to))*:? "
    r"[*_✅✓ ]*(?:pass(?:e[sd]|ing)?|green|succeed(?:s|ed)?)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:not|no|if|once|until|unless|when|whether|should|would|could|will|may|might|must|can|need|needs|ensure|ensures"
    r"|verify|confirm|check that|make|makes|except|but|fail\w*|why|because|only)\b|n't|\?",
    re.IGNORECASE,
)
_ADMISSION = re.compile(r"\b[1-9]\d* (?:failing tests?|tests? (?:still )?fail)", re.IGNORECASE)
_SENTENCES = re.compile(r"(?<=[.!?])\s+|\n")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# A program that nobody knows may run tests too, and a page of results may be fetched.
_MAY_TEST = re.compile(r"test|spec|check|\bci\b|verify", re.IGNORECASE)
_LONGEST = 300


class Doubted(NamedTuple):
    answer: Spoken
    words: str
    problem: Literal["last_check_failed", "no_test_ran"]
    check: CheckRecorded | None


def claim_in(answer: str) -> str | None:
    """The first sentence that plainly says so."""
    sentences = _SENTENCES.split(_CODE.sub("", answer)) if _CLAIM.search(answer) else ()
    return next((one.strip()[:_LONGEST] for one in sentences if _CLAIM.search(one) and not _HEDGE.search(one)), None)


def doubted_claims(history: History) -> Iterator[Doubted]:
    """Each turn's closing answer is held against what the run, and the children that it launched, had done by then."""
    items = conversation(history)
    answers = {place: words for place in _closing(items) if (words := claim_in(getattr(items[place], "text", "")))}
    if not answers:
        return
    launched = {child.started.parent_action_id: child for child in history.children}
    unplaced = [child for child in history.children if child.started.parent_action_id not in history.calls]
    tests = _Tests(history)
    for call in (call for child in unplaced for member in child.family() for call in member.tool_calls):
        tests.may_have_run |= _may_test(call)
    for place, item in enumerate(items):
        if isinstance(item, Action):
            tests.see(item)
            for member in launched[item.id].family() if item.id in launched else ():
                for call in member.tool_calls:
                    tests.see(call)
            # A sub-agent whose calls are not on record may have done anything.
            is_logged = item.id in launched and bool(launched[item.id].tool_calls)
            tests.may_have_run |= item.started.surface == "agents" and not is_logged
        elif place in answers:
            last = tests.last_before(item.event.position or 0)
            if last and last.status == "failed" and not _ADMISSION.search(item.text or ""):
                yield Doubted(item, answers[place], "last_check_failed", last)
            elif not (last or tests.may_have_run):
                yield Doubted(item, answers[place], "no_test_ran", None)


def _closing(items: list[Spoken | Action]) -> Iterator[int]:
    last = None
    for place, item in enumerate(items):
        if isinstance(item, Action):
            last = None
        elif item.role == "assistant" and item.text and not item.thinking:
            last = place
        elif item.role == "user" and last is not None:
            yield last
            last = None
    yield from () if last is None else (last,)


class _Tests:
    def __init__(self, root: History) -> None:
        checks = [check for member in root.family() for check in member.checks]
        self._reported = sorted((one for one in checks if not one.inferred), key=lambda one: one.position or 0)
        self._of_call: dict[str, list[CheckRecorded]] = {}
        for check in checks:
            if check.inferred and check.causes:
                self._of_call.setdefault(check.causes[0], []).append(check)
        self._last: CheckRecorded | None = None
        self.may_have_run = False

    def see(self, call: Action) -> None:
        checks = [one for one in self._of_call.get(call.id, ()) if not predates_correction(one, call)]
        if "test" in (call.started.inferred or ()) and checks:
            # One command may run a linter too, so only a failure of all that it ran counts against the tests.
            self._last = min(checks, key=lambda check: check.status == "failed")
        elif _may_test(call) and not checks:
            self._last, self.may_have_run = None, True

    def last_before(self, position: int) -> CheckRecorded | None:
        reported = [one for one in self._reported if (one.position or 0) < position][-1:]
        return max(filter(None, (*reported, self._last)), key=lambda check: check.position or 0, default=None)


def _may_test(call: Action) -> bool:
    started, traits = call.started, call.started.inferred or ()
    if "test" in traits or started.erased:
        return call.ran
    if not call.ran or started.surface == "files" or "looks" in traits:
        return False
    return bool(_MAY_TEST.search(" ".join(map(str, (started.tool_id, *started.said("targets", ()))))))
