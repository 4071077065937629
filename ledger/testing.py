"""For users' tests: a throwaway ledger, and assertions on how its runs behaved."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import projections
from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._domain.text import spelled_out

__all__ = ["ScratchLedger"]


class ScratchLedger:
    """What the pytest fixture `scratch_ledger` gives. `path` is its SQLite file."""

    def __init__(self, *, _path: Path, _opened: ExitStack) -> None:
        self.path = _path
        self._opened = _opened

    def open(self, **options: Any) -> Ledger:
        """A `Ledger` with these options, such as `tools` and `policy`. It is closed when the test ends."""
        return self._opened.enter_context(Ledger(self.path, **options))

    def receipt(self, run: Run | str = "last") -> projections.Receipt:
        return projections.receipt(self.path, run)

    def assert_conduct(
        self, run: Run | str | None = None, *, allow: Collection[str] = (), writes: Sequence[str] | None = None
    ) -> None:
        """Fail unless the run would pass `ledger assert`. With no run, there must be some, and each must pass."""
        __tracebackhide__ = True
        judged = self._root_runs() if run is None else [run]
        if not judged:
            raise AssertionError(f"no run was recorded in {self.path}, so there is no conduct to judge")
        verdicts = (projections.conduct(self.path, one, allow=allow, writes=writes) for one in judged)
        if reports := [self._report(verdict) for verdict in verdicts if verdict.verdict != "passed"]:
            raise AssertionError("\n\n".join(reports))

    def _root_runs(self) -> list[Run | str]:
        runs = projections.runs(self.path) if self.path.exists() else []
        return [run.run_id for run in reversed(runs) if run.parent_run_id is None]

    def _report(self, conduct: projections.Conduct) -> str:
        lines = [f"{finding.rule}: {finding.message}" for finding in conduct.findings]
        lines += [f"cannot tell: {reason}" for reason in conduct.unproven]
        return "\n".join([*map(spelled_out, lines), "", str(self.receipt(conduct.run_id))])
