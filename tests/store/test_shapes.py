"""A write of a usual shape takes a faster way, which must make no difference."""

import random
import threading
from contextlib import closing

import pytest

from ledger import _clock as clock
from ledger._errors import ConflictError
from ledger._store import Store
from tests.store.writes import USUAL, row, warm_up
from tests.support import connect, eventually


@pytest.fixture
def database(location):
    with closing(Store(location)) as store:
        yield store.database


def test_every_part_of_every_write_is_stored_at_its_position(database):
    chance, written = random.Random(1), []
    shapes = [[(chance.random() < 0.5, chance.randrange(3)) for _ in range(size)] for size in (1, 1, 2, 4, 4, 70)]

    for shape in shapes * USUAL:
        rows = [
            row(None, 7, chance.randbytes(chance.randrange(9)) if body else None, [clock.new_id() for _ in range(keys)])
            for body, keys in shape
        ]
        written += rows
        assert database.append(rows, ((clock.new_id(), 1),) * (len(shape) % 3)) == len(written)

    placed = list(enumerate(written, 1))
    assert database.query("SELECT * FROM stored_events ORDER BY 1") == [(at, *one[:4]) for at, one in placed]
    assert database.query("SELECT * FROM contents ORDER BY 1") == [(at, r[4]) for at, r in placed if r[4] is not None]
    assert set(database.query("SELECT * FROM lookups")) == {(key, at) for at, one in placed for key in one[5]}


@pytest.mark.parametrize("obstacle", ["a rival", "an event that must be absent"])
def test_a_conflict_stores_no_part_of_a_usual_write(database, obstacle):
    taken, other = clock.new_id(), clock.new_id()
    database.append([row(taken)])

    def write(last=None, absent=other):
        return database.append([row(body=b"x", keys=[other]), row(last)], ((taken, 2), (absent, 1)))

    head = max(write() for _ in range(USUAL))
    with pytest.raises(ConflictError):
        write(last=taken) if obstacle == "a rival" else write(absent=taken)

    assert database.query("SELECT count(*) FROM contents") == [(USUAL,)]
    assert write() == head + 2


def test_a_usual_write_waits_for_whoever_holds_the_lock(postgres_url):
    with closing(Store(postgres_url)) as ours, closing(Store(postgres_url)) as theirs, connect(postgres_url) as raw:
        warm_up(ours.database)
        writer = threading.Thread(target=ours.database.append, args=([row()],))

        with theirs.database.transaction():
            writer.start()
            eventually(lambda: raw.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall(), 5)
            assert theirs.head() == USUAL
        writer.join()

        assert theirs.head() == USUAL + 1


def test_the_file_holds_nothing_of_the_faster_way(sqlite_path):
    with closing(Store(sqlite_path)) as store, connect(sqlite_path) as raw:
        before = raw.execute("SELECT * FROM sqlite_master").fetchall()

        warm_up(store.database)

        assert raw.execute("SELECT * FROM sqlite_master").fetchall() == before
