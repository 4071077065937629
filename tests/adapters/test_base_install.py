"""The base install needs none of the extras' packages, and says how to add each."""

import re
import shlex
import sys
import tomllib
from importlib import metadata

import pytest

from ledger._errors import MissingExtraError
from tests.support import ROOT, spawn

FRAMEWORKS = ["pydantic_ai", "agents", "openai", "langchain", "langchain_core", "langgraph"]
OPTIONAL = [*FRAMEWORKS, "opentelemetry", "mcp", "httpx", "temporalio", "psycopg", "starlette", "jinja2", "pyarrow"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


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
    names = [re.match(r"[\w-]+", line)[0].replace("-", "_") for line in PROJECT["dependencies"]]

    assert "pydantic" in names
    assert [name for name in names if name.startswith(tuple(OPTIONAL))] == []


def test_an_adapter_whose_package_is_missing_names_the_extra():
    source = """
        import importlib, sys
        from ledger._errors import MissingExtraError
        sys.modules.update(dict.fromkeys(sys.argv[1:]))
        for adapter in ("pydantic_ai", "openai_agents", "langchain", "otel", "temporal"):
            try:
                importlib.import_module(f"ledger.adapters.{adapter}")
            except MissingExtraError as error:
                print(error)
    """

    said = spawn(source, *OPTIONAL).communicate()[0]

    extras = re.findall(r"needs the '(.+?)' extra", said)
    assert extras == ["pydantic-ai", "openai-agents", "langchain", "otel", "temporal"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"all", "bench", "dev"}))
def test_a_missing_extra_is_added_by_naming_its_packages_to_this_python(extra):
    advice = shlex.split(str(MissingExtraError("It", extra)).splitlines()[-1])

    def names(requirements):
        return sorted(re.match(r"[\w\[\]-]+", requirement)[0] for requirement in requirements)

    installer, packages = advice[: -len(EXTRAS[extra])], advice[-len(EXTRAS[extra]) :]
    assert {sys.executable, "pip", "install"} <= set(installer)
    assert names(packages) == names(EXTRAS[extra])


def test_a_copy_that_was_never_installed_points_to_the_clone(monkeypatch):
    requires = metadata.requires
    monkeypatch.setattr(metadata, "requires", lambda name: requires(f"never-installed-{name}"))

    assert str(MissingExtraError("It", "web")) == "It needs the 'web' extra. In a clone, run: pip install '.[web]'"
