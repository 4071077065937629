import pytest

from tests.support import missing
from tests.support.postgres import PgBouncer, find_pgbouncer


@pytest.fixture
def start_pool(postgres_server):
    if find_pgbouncer() is None:
        missing("PgBouncer")
    return lambda mode, **options: PgBouncer(postgres_server.port, mode, **options)
