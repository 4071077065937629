import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import _clock as clock
from ledger import tool
from ledger._domain.findings import CheckRecorded
from ledger._errors import ConflictError, StoreBusyError
from ledger._store import Store
from ledger._store.committer import Write
from ledger._store.mapper import encode
from tests.support import cli, spawn


@tool
def echo(n: int) -> int:
    return n


def check(originator_id=None):
    ids = {"originator_id": originator_id or clock.new_id(), "run_id": clock.new_id()}
    return CheckRecorded(timestamp=clock.now(), status="passed", content={"name": "c"}, **ids)


def assert_whole(store, calls):
    rows = list(store.scan())
    assert [row.id for row in rows] == list(range(1, len(rows) + 1))
    assert sum(row.topic == "action.completed" for row in rows) == calls


def test_threads_and_tasks_share_one_run(open_ledger):
    ledger = open_ledger(echo)
    run = ledger.run(agent="a")

    async def tasks():
        return await asyncio.gather(*(run.aexecute("echo", {"n": n}) for n in range(64)))

    with ThreadPoolExecutor(8) as pool:
        threaded = pool.map(lambda n: run.execute("echo", {"n": n}), range(64))
        results = [*asyncio.run(tasks()), *threaded]

    assert [result.output for result in results] == [*range(64), *range(64)]
    assert_whole(ledger._store, 128)


def test_processes_that_start_together_make_one_ledger_with_one_order(open_ledger, location):
    program = """
        import sys
        from ledger import Grants, Ledger, tool
        print(flush=True)
        sys.stdin.read()
        with Ledger(sys.argv[1], tools=[tool(id="t")(lambda: 1)], policy=Grants({"a": ["t"]})) as ledger:
            with ledger.run(agent="a") as run:
                assert all(run.execute("t").ok for _ in range(50))
    """
    writers = [spawn(program, location, stdin=-1) for _ in range(4)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()

    assert [writer.wait() for writer in writers] == [0] * 4
    assert_whole(open_ledger()._store, 200)
    assert cli("seal", "--db", location).returncode == cli("verify", "--db", location).returncode == 0


def test_a_forked_child_loses_nothing_when_its_parent_closes_first(open_ledger, location):
    program = """
        import os, sys
        from ledger import Grants, Ledger, tool
        ledger = Ledger(sys.argv[1], tools=[tool(id="t")(lambda: 1)], policy=Grants({"a": ["t"]}))
        run = ledger.run(agent="a")
        run.execute("t")
        (began, say_began), (closed, say_closed) = os.pipe(), os.pipe()
        if os.fork() == 0:
            run.execute("t")
            os.write(say_began, b"x")
            os.read(closed, 1)
            os._exit(0 if all(run.execute("t").ok for _ in range(50)) else 1)
        os.read(began, 1)
        run.execute("t")
        ledger.close()
        os.write(say_closed, b"x")
        print(os.wait()[1])
    """

    assert spawn(program, location).communicate()[0] == "0\n"
    assert_whole(open_ledger()._store, 53)


def test_one_conflict_in_a_shared_commit_fails_only_its_own_write(open_ledger):
    store, taken = open_ledger()._store, check()
    store.append([taken])
    writes = [Write([encode(event)]) for event in (check(), check(taken.originator_id), check())]

    store.recorder.committer._queue.extend(writes[:2])  # As threads do that wait for the lock.
    store.recorder.committer.commit(writes[2])

    assert [write.position for write in writes] == [2, 0, 3]
    assert isinstance(writes[1].error, ConflictError)


def test_the_same_bytes_again_add_nothing_and_are_not_a_conflict(open_ledger):
    store, rows = open_ledger()._store, [encode(check()), encode(check())]

    positions = [store.recorder.committer.commit(Write(rows)) for _ in range(2)]

    assert positions == [2, 2] == [store.head()] * 2


def test_the_librarys_save_writes_the_same_rows(open_ledger):
    store, event = open_ledger()._store, check()

    (recording,) = store.save(event)

    assert [(found.position, found.content) for found in store.filed(event.run_id)] == [(1, {"name": "c"})]
    assert recording.notification.id == 1


def test_a_writer_waits_only_so_long_and_then_goes_on_as_before(open_ledger, location):
    program = """
        import sys
        from ledger._store import Store
        with Store(sys.argv[1]).database.transaction():
            print(flush=True)
            sys.stdin.read()
    """
    store = open_ledger()._store
    with spawn(program, location, stdin=-1) as holder:
        holder.stdout.readline()

        with pytest.raises(StoreBusyError, match="locked by another writer"), store.database.transaction(wait=0.05):
            pytest.fail("two writers held the lock")

    assert store.append([check()])[0].notification.id == 1


def test_a_process_that_is_stuck_in_the_queue_holds_nobody_up(sqlite_path):
    program = """
        import fcntl, sys
        queue = open(sys.argv[1] + "-queue", "r+")
        fcntl.lockf(queue, fcntl.LOCK_EX)
        print(flush=True)
        sys.stdin.read()
    """
    with Store(sqlite_path) as store, spawn(program, sqlite_path, stdin=-1) as stuck:
        stuck.stdout.readline()

        assert [store.append([check()])[0].notification.id for _ in range(3)] == [1, 2, 3]
