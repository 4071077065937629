import pytest

from tests.adapters.frameworks.drivers import DRIVERS


@pytest.fixture(params=DRIVERS)
def driver(request):
    """Builds an agent, once in each framework."""
    return DRIVERS[request.param]


@pytest.fixture(params=["sqlite", "served"])
def location(sqlite_path):
    """The adapters know no store, so only the scenario runs on both."""
    return sqlite_path
