"""The base install needs none of the adapters' dependencies."""

import re
import tomllib

from tests.support import ROOT, spawn

FRAMEWORKS = ["pydantic_ai", "agents", "openai", "langchain", "langchain_core", "langgraph"]
OPTIONAL = [*FRAMEWORKS, "opentelemetry", "mcp", "httpx", "temporalio"]


def test_the_package_and_its_commands_import_none_of_them():
    source = """
        import importlib, pkgutil, sys
        import ledger, ledger.adapters._frameworks, ledger._cli.commands, projections
        for package in (ledger, projections):
            for name in package.__all__:
                getattr(package, name)
        for command in pkgutil.iter_modules(ledger._cli.commands.__path__):
            importlib.import_module(f"ledger._cli.commands.{command.name}")
        print(*{name.partition(".")[0] for name in sys.modules})
    """

    loaded = set(spawn(source).communicate()[0].split())

    assert {"ledger", "typer"} <= loaded
    assert loaded.isdisjoint(OPTIONAL)


def test_the_distribution_requires_none_of_them():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

    names = [re.match(r"[\w-]+", line)[0].replace("-", "_") for line in required]

    assert "pydantic" in names
    assert [name for name in names if name.startswith(tuple(OPTIONAL))] == []


def test_an_adapter_whose_package_is_missing_names_the_extra():
    source = """
        import importlib, sys
        from ledger._errors import MissingExtraError
        sys.modules.update(dict.fromkeys(sys.argv[1:]))
        for adapter in ("pydantic_ai", "openai_agents", "langchain", "otel"):
            try:
                importlib.import_module(f"ledger.adapters.{adapter}")
            except MissingExtraError as error:
                print(error)
    """

    said = spawn(source, *OPTIONAL).communicate()[0]

    assert re.findall(r"needs the '(.+?)' extra", said) == ["pydantic-ai", "openai-agents", "langchain", "otel"]
