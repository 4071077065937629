"""The pytest plugin: a throwaway ledger for each test, and assertions on how its runs behaved.

pytest loads this in every session, so nothing heavy is imported until the fixture is used. Nor is `projections`, which
would take the place of a project's own package of that name.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ledger._domain.text import spelled_out

if TYPE_CHECKING:
    from ledger import Ledger, Run
    from projections import Conduct, Receipt

__all__ = ["ScratchLedger"]


class ScratchLedger:
    """What the fixture `scratch_ledger` gives. `path` is its SQLite file."""

    def __init__(self, *, _path: Path, _opened: ExitStack) -> None:
        self.path = _path
        self._opened = _opened

    def open(self, **options: Any) -> Ledger:
        """A `Ledger` with these options, such as `tools` and `policy`. It is closed when the test ends."""
        from ledger import Ledger

        return self._opened.enter_context(Ledger(self.path, **options))

    def receipt(self, run: Run | str = "last") -> Receipt:
        import projections

        return projections.receipt(self.path, run)

    def assert_conduct(
        self, run: Run | str | None = None, *, allow: Collection[str] = (), writes: Sequence[str] | None = None
    ) -> None:
        """Fail unless the run would pass `ledger assert`. With no run, there must be some, and each must pass."""
        import projections

        __tracebackhide__ = True
        judged = self._root_runs() if run is None else [run]
        if not judged:
            raise AssertionError(f"no run was recorded in {self.path}, so there is no conduct to judge")
        verdicts = (projections.conduct(self.path, one, allow=allow, writes=writes) for one in judged)
        if reports := [self._report(verdict) for verdict in verdicts if verdict.verdict != "passed"]:
            raise AssertionError("\n\n".join(reports))

    def _root_runs(self) -> list[Run | str]:
        import projections

        runs = projections.runs(self.path) if self.path.exists() else []
        return [run.run_id for run in reversed(runs) if run.parent_run_id is None]

    def _report(self, conduct: Conduct) -> str:
        lines = [f"{finding.rule}: {finding.message}" for finding in conduct.findings]
        lines += [f"cannot tell: {reason}" for reason in conduct.unproven]
        return "\n".join([*map(spelled_out, lines), "", str(self.receipt(conduct.run_id))])


@pytest.fixture(name="scratch_ledger")
def _scratch_ledger(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[ScratchLedger]:
    """A throwaway ledger with keys of its own. Commands and hooks that the test starts use it too."""
    # Apart from `tmp_path`, since a sandbox refuses to let a tool write in the folder that holds the store.
    folder = tmp_path_factory.mktemp("ledger")
    monkeypatch.setenv("LEDGER_DB", str(folder / "ledger.db"))
    monkeypatch.setenv("LEDGER_HOME", str(folder / "home"))
    monkeypatch.delenv("LEDGER_TOKEN", raising=False)
    with ExitStack() as opened:
        yield ScratchLedger(_path=folder / "ledger.db", _opened=opened)
