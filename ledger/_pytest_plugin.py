"""The pytest plugin. It is installed as the module `execution_ledger_pytest`, and loaded in every session.

So it imports nothing of ours until the fixture is used: a project may have its own `ledger` or `projections`.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ledger.testing import ScratchLedger


@pytest.fixture
def scratch_ledger(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator["ScratchLedger"]:
    """A throwaway ledger with keys of its own. Commands and hooks that the test starts use it too."""
    from ledger.testing import ScratchLedger

    # Apart from `tmp_path`, since a sandbox refuses to let a tool write in the folder that holds the store.
    folder = tmp_path_factory.mktemp("ledger")
    monkeypatch.setenv("LEDGER_DB", str(folder / "ledger.db"))
    monkeypatch.setenv("LEDGER_HOME", str(folder / "home"))
    monkeypatch.delenv("LEDGER_TOKEN", raising=False)
    with ExitStack() as opened:
        yield ScratchLedger(_path=folder / "ledger.db", _opened=opened)
