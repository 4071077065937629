import uuid

import pytest
from hypothesis import HealthCheck, settings

from ledger import Ledger
from tests.support import AllowAll, missing
from tests.support.postgres import Server, find_binaries

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def ledger_home(tmp_path_factory, monkeypatch):
    """No test touches the user's own keys, ledger or agent settings."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("LEDGER_HOME", str(home))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    for name in ("LEDGER_DB", "LEDGER_TOKEN", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME"):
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


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    """Where no ledger exists yet, once on each store."""
    return request.getfixturevalue("sqlite_path" if request.param == "sqlite" else "postgres_url")


@pytest.fixture
def open_ledger(location):
    """Opens the test's ledger with these tools. Unless a policy is given, everything is allowed."""
    opened = []

    def open_ledger(*tools, **options):
        opened.append(Ledger(location, tools=tools, **{"policy": AllowAll(), **options}))
        return opened[-1]

    yield open_ledger
    for ledger in opened:
        ledger.close()
