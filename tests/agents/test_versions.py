import pytest

from tests.agents.programs import PINNED, ClaudeCode, Codex
from tests.support import ROOT


@pytest.mark.parametrize(("name", "program"), [("Claude Code", ClaudeCode), ("Codex", Codex)])
def test_the_manual_names_the_version_that_is_tested(name, program):
    assert f"{name} {PINNED[program.PACKAGE]}" in " ".join((ROOT / "docs/guides/hooks.md").read_text().split())
