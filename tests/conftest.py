import uuid

import pytest
from hypothesis import HealthCheck, settings

from ledger import Ledger
from tests.support import AllowAll, missing
from tests.support.postgres import Server, find_binaries
from tests.support.serving import ThroughServer

BEHAVIOUR = (
    "tests/executor/",
    "tests/recovery/",
    "tests/policy/test_limits.py",
    "tests/adapters/frameworks/",
    "tests/adapters/test_temporal.py",
    "tests/adapters/test_otel.py",
)
"""These run against the local and the remote gate alike, unless they are marked `embedded`."""

SLOW = (
    "tests/adapters/frameworks/test_every_framework.py",
    "tests/adapters/frameworks/test_kills.py",
    "tests/adapters/mcp/test_promises.py",
    "tests/adapters/mcp/test_real_servers.py",
    "tests/adapters/mcp/test_transports.py",
    "tests/adapters/mcp/test_with_hooks.py",
    "tests/adapters/test_temporal.py",
    "tests/agents/",
    "tests/faults/test_chaos.py",
    "tests/server/test_hooks_alike.py",
    "tests/server/test_leases.py",
    "tests/server/test_notifying.py",
    "tests/server/test_openapi.py",
    "tests/server/test_running.py",
    "tests/server/test_signing_in.py",
    "tests/server/test_typescript.py",
    "tests/upgrade/",
    "tests/watch/test_random.py",
)
"""These are marked `slow`, as is each test that needs PostgreSQL or a browser, or repeats another through a server."""

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def ledger_home(tmp_path_factory, monkeypatch):
    """No test touches the user's own keys, ledger or agent settings."""
    # A numbered folder costs a listing of all those before it.
    home, user = (tmp_path_factory.mktemp(uuid.uuid4().hex[:12], numbered=False) for _ in range(2))
    monkeypatch.setenv("LEDGER_HOME", str(home))
    monkeypatch.setenv("HOME", str(user))
    for name in ("LEDGER_DB", "LEDGER_TOKEN", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in (
        "GEMINI_CLI_HOME",
        "COPILOT_HOME",
        "CURSOR_DATA_DIR",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "XDG_STATE_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture(scope="session")
def postgres_server():
    if find_binaries() is None:
        missing("PostgreSQL")
    with Server("fsync=off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return f"{postgres_server.url}?schema=t{uuid.uuid4().hex}"


@pytest.fixture
def sqlite_path(tmp_path):
    return str(tmp_path / "ledger.db")


@pytest.fixture(params=["sqlite", "postgres", "served"])
def location(request):
    """Where no ledger exists yet, once on each store. A test of behaviour also gets one behind a server."""
    return request.getfixturevalue("postgres_url" if request.param == "postgres" else "sqlite_path")


def _is_served(item):
    return hasattr(item, "callspec") and item.callspec.params.get("location") == "served"


def _is_slow(item):
    outside = "postgres" in item.name or not {"postgres_server", "browser"}.isdisjoint(item.fixturenames)
    return outside or _is_served(item) or item.nodeid.startswith(SLOW)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def fits(item):
        of_behaviour = item.nodeid.startswith(BEHAVIOUR) and "open_ledger" in item.fixturenames
        return of_behaviour and not item.get_closest_marker("embedded")

    items[:] = [item for item in items if not _is_served(item) or fits(item)]
    for item in filter(_is_slow, items):
        item.add_marker("slow")


@pytest.fixture
def open_ledger(location, request, monkeypatch):
    """Opens the test's ledger with these tools. Unless a policy is given, everything is allowed."""
    opened, served = [], _is_served(request.node)
    if served:
        monkeypatch.setattr("ledger._remote.connection.PATIENCE_SECONDS", 2)

    def open_ledger(*tools, **options):
        opened.append((ThroughServer if served else Ledger)(location, tools=tools, **{"policy": AllowAll(), **options}))
        return opened[-1]

    yield open_ledger
    for ledger in opened:
        ledger.stop() if served else ledger.close()
