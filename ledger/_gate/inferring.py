"""What the record adds to a shell command: what it seems to do, and the verdicts of the tests that it ran.

Both are read from content that is already free of secrets, and both are marked as inferred.
"""

from collections.abc import Iterator

from ledger import _clock as clock
from ledger._domain.action import ActionStarted
from ledger._domain.event import Content, Event
from ledger._domain.findings import CheckRecorded
from ledger._domain.result import Outcome

_CHECKING = {"test", "lint"}


def traits_of(content: Content | None) -> tuple[str, ...] | None:
    """For an `action.started` with this content, which gains the files that the command names."""
    if not (content and len(content.get("targets", ())) == 1):
        return None
    from ledger._tools.inference import infer  # Most programs run no shell.

    traits, files = infer(content["targets"][0])
    if files:
        content["files"] = list(files)
    return traits or None


def runs_checks(started: ActionStarted) -> bool:
    return started.inferred is not None and not _CHECKING.isdisjoint(started.inferred)


def checks_of(started: ActionStarted, outcome: Outcome, content: Content | None) -> list[Event]:
    """For the outcome of this action, with this content."""
    if not (runs_checks(started) and started.said("targets")) or outcome.status not in ("succeeded", "failed"):
        return []
    if outcome.status == "failed" and outcome.effect == "none":
        return []  # It never ran.
    from ledger._tools.inference import judge

    said = content or {}
    output = "\n".join(_texts(said.get("output"))) or said.get("message", "")
    return [
        CheckRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            source_time=outcome.source_time,
            run_id=started.run_id,
            status=status,
            causes=(started.originator_id,),
            inferred=True,
            content={"name": name, "detail": f"by its {basis}"},
        )
        for name, status, basis in judge(started.said("targets")[0], outcome.status, output)
    ]


def _texts(output: object) -> Iterator[str]:
    """What the command printed, in any of the shapes that agents wrap it in."""
    if isinstance(output, str):
        yield output
    elif isinstance(output, list):
        for part in output:
            yield from _texts(part)
    elif isinstance(output, dict):
        for name in ("stdout", "stderr", "output", "text"):
            yield from _texts(output.get(name))
