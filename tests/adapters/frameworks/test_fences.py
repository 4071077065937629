import importlib
import sys

import pytest

from ledger import ConfigurationError


@pytest.mark.parametrize(
    ("fence", "owner", "name"),
    [
        ("openai", "agents.Handoff", "_agent_ref"),
        ("openai", "agents.FunctionTool", "_agent_instance"),
        ("langchain", "langchain_core.tools.BaseTool", "_parse_input"),
        ("pydantic", "pydantic_ai.RunContext", "_answered_by"),
    ],
)
def test_a_private_name_that_is_gone_is_named_on_import(monkeypatch, fence, owner, name):
    module = importlib.import_module(f"ledger.adapters._frameworks.{fence}_internals").__name__
    monkeypatch.delitem(sys.modules, module)
    monkeypatch.delattr(f"{owner}.{name}")

    with pytest.raises(ConfigurationError, match=f"no longer has {name},"):
        importlib.import_module(module)
