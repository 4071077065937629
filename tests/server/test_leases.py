"""A dead agent shows as dead, with a server and without."""

import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest

import projections
from ledger import Ledger, Rules
from ledger import _clock as clock
from ledger._domain import lease
from ledger._gate.commands import StartRun
from ledger._gate.journal import Journal
from ledger._runtime import processes, run_sync
from ledger._server.leases import Leases
from ledger._store import Store
from projections import Feed
from tests.support import cli, eventually, spawn
from tests.support.serving import InThread

SECONDS = 2.0
AGENT = f"""
import os, sys
from ledger import Ledger, Rules, tool
from ledger._domain import lease

lease.LEASE_SECONDS = {SECONDS}
place, token, policy, run_id = sys.argv[1:]
tools = [tool(id="refund")(lambda amount: None), tool(id="look", action_class="read")(lambda: None)]
ledger = Ledger(place, tools=tools, **({{"token": token}} if token else {{"policy": Rules.load(policy)}}))
run = ledger.attach(run_id) if run_id else ledger.run(agent="support")
print(run.id, flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
"""


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", SECONDS)


@pytest.fixture
def agent(policy_file):
    @contextmanager
    def running(*arguments):
        with spawn(AGENT, *arguments, stdin=subprocess.PIPE) as process:
            process.run_id = process.stdout.readline().strip()
            process.do = lambda code: print(code, file=process.stdin, flush=True) or process.stdout.readline().strip()
            yield process
            process.kill()

    with ExitStack() as stack:
        yield lambda place, token="", run_id="": stack.enter_context(running(place, token, policy_file, run_id))


def kill(process):
    process.kill()
    process.wait()


def status(source, run_id):
    return projections.receipt(source, run_id).outcome.status


def agreed(source, run_id):
    """The status and the time last heard, which every reader must give alike."""
    receipt = projections.receipt(source, run_id)
    (listed,) = (run for run in projections.runs(source, status=receipt.outcome.status) if run.run_id == run_id)
    (episode,) = projections.episodes(source, run=run_id)
    assert listed.last_heard_at == receipt.last_heard_at
    assert episode.status == projections.timeline(source, run_id).status == listed.status
    assert f'ledger_runs{{status="{listed.status}"}} 0' not in projections.metrics(source).prometheus()
    return listed.status, listed.last_heard_at


def drained(feed):
    return [(episode.run_id, episode.status) for episode in feed if not feed.acknowledge(episode)]


def lease_events(source):
    return [event.type for event in projections.events(source, types="lease.*")]


def test_a_run_lapses_when_its_client_stops_and_comes_back_with_it(location, policy_file, agent):
    with (
        InThread(location, Rules.load(policy_file)) as server,
        InThread(location, None),
        Feed(location, "f", abandoned=True) as feed,
    ):
        process = agent(server.url, server.token("support"))
        run_id, _, called = process.run_id, process.do("run.execute('look').status"), clock.now()
        time.sleep(2 * SECONDS)
        assert (agreed(location, run_id)[0], drained(feed), lease_events(location)) == ("running", [], [])

        process.send_signal(signal.SIGSTOP)
        eventually(lambda: status(location, run_id) == "unknown")
        assert agreed(location, run_id)[1] > called
        assert (drained(feed), drained(feed)) == ([(run_id, "unknown")], [])

        process.send_signal(signal.SIGCONT)
        eventually(lambda: status(location, run_id) == "running")
        assert lease_events(location) == ["lease.lapsed", "lease.taken"]

        process.do("run.finish()")
        assert (agreed(location, run_id), drained(feed)) == (("completed", None), [(run_id, "completed")])
    assert projections.verify(location).verdict == "intact"


def test_closing_lets_go_attaching_holds_and_a_run_with_no_lease_never_lapses(serve, sqlite_path):
    server = serve()
    first, second = server.ledger("support"), server.ledger("support")
    left, passed_on = first.run(agent="support").id, first.run(agent="support").id
    workflow = run_sync(first._gate.runs.start(StartRun("support"))).run_id
    second.attach(passed_on)
    first.attach(workflow)

    first.close()

    eventually(lambda: status(sqlite_path, left) == "unknown")
    time.sleep(SECONDS)
    assert [status(sqlite_path, run_id) for run_id in (passed_on, workflow)] == ["running", "running"]
    server.ledger("ann", "approver").evaluate(left, note="It died")
    assert status(sqlite_path, left) == "unknown"
    second.attach(left)
    assert status(sqlite_path, left) == "running"


def test_a_fork_holds_only_the_runs_that_it_works_in(serve, sqlite_path, agent):
    server = serve()
    process = agent(server.url, server.token("support"))
    other = process.do("ledger.run(agent='support').id")
    # The child ends when its pipe closes.
    assert process.do("'parent' if os.fork() else (run.execute('look'), sys.stdin.read(), os._exit(0))") == "parent"
    eventually(lambda: projections.receipt(sqlite_path, process.run_id).tools)

    kill(process)

    eventually(lambda: status(sqlite_path, other) == "unknown")
    time.sleep(SECONDS)
    assert status(sqlite_path, process.run_id) == "running"


def test_a_plain_client_takes_a_lease_on_its_own_runs_and_any_record_revives_one(serve, sqlite_path):
    server, own = serve(), clock.new_id()
    theirs = server.ledger("billing").run(agent="billing").id
    headers = {"Authorization": f"Bearer {server.token('support')}"}
    with (
        httpx.Client(base_url=f"{server.url}v1", headers=headers) as client,
        Feed(sqlite_path, "early", abandoned=True) as feed,
    ):
        client.put(f"runs/{own}")
        assert drained(feed) == []

        answer = client.post("leases", json={"runs": [own, theirs, clock.new_id()]})

        assert answer.json() == {"runs": [own], "seconds": SECONDS}
        eventually(lambda: status(sqlite_path, own) == "unknown")
        assert drained(feed) == drained(Feed(server.service.ledger, "late", abandoned=True)) == [(own, "unknown")]
        call = {"tool": "look", "input": {}, "action_class": "read"}
        assert client.put(f"runs/{own}/calls/{clock.new_id()}", json=call).json()["go"]
        assert agreed(sqlite_path, own)[0] == "running"


def test_a_server_counts_only_the_silence_that_it_listened_to(sqlite_path):
    with InThread(sqlite_path, None) as server:
        run_id = server.ledger("support").run(agent="support").id
    leases = Leases(store := Store(sqlite_path), journal := Journal(store, ()))
    leases.sweep()

    time.sleep(1.2 * SECONDS)
    leases.sweep()
    Leases(store, journal).sweep()

    assert status(store, run_id) == "running"
    eventually(lambda: leases.sweep() or lease_events(store))
    assert status(store, run_id) == "unknown"
    store.close()


def test_without_a_server_a_killed_run_is_unknown_at_once_and_reaches_each_feed_once(location, agent):
    process = agent(location)
    run_id, _ = process.run_id, process.do("run.execute('look').status")
    with Feed(location, "f", abandoned=True) as feed:
        (before, heard), position = agreed(location, run_id), list(projections.events(location))[-1].position
        assert (before, drained(feed)) == ("running", [])

        kill(process)

        assert agreed(location, run_id) == ("unknown", heard)
        assert projections.timeline(location, run_id, at=position).status == "running"
        assert [episode.run_id for episode in feed] == [run_id]
    with Feed(location, "f", abandoned=True) as feed:
        assert (drained(feed), drained(feed)) == ([(run_id, "unknown")], [])
    with Feed(location, "f", abandoned=True) as feed, Ledger(location) as ledger:
        assert drained(feed) == []
        run = ledger.attach(run_id)
        assert agreed(location, run_id)[0] == "running"
        run.finish()
        assert drained(feed) == [(run_id, "completed")]


def test_a_run_lives_while_it_waits_for_approval_or_another_process_holds_it(sqlite_path, agent):
    first = agent(sqlite_path)
    second = agent(sqlite_path, run_id=first.run_id)
    second.do("ledger.attach(run.id)")
    waiting, action_id = first.do(
        "(o := ledger.run(agent='support')).id, o.execute('refund', {'amount': 500}).action_id"
    ).split("'")[1::2]

    kill(first)

    with Ledger(sqlite_path) as ledger:
        feed = Feed(ledger, "f", abandoned=True)
        assert [agreed(ledger, run_id)[0] for run_id in (first.run_id, waiting)] == ["running", "pending"]
        assert (drained(feed), lease_events(ledger)) == ([], ["lease.taken"])
        kill(second)
        ledger.reject(action_id, by="ann")
        assert drained(feed) == [(first.run_id, "unknown"), (waiting, "unknown")]
    assert "last heard" in cli("runs", "--db", sqlite_path).stdout
    assert "last heard" in str(projections.receipt(sqlite_path, waiting))


def test_a_process_is_gone_only_where_we_can_look(monkeypatch):
    monkeypatch.setattr(processes, "place", lambda: "machine:boot:pids")
    host, pid, birth = processes.identity.rsplit(":", 2)
    absent = f"{host}:{2**31 - 1}:1"

    assert processes.is_gone(absent, "machine:boot:pids")
    assert processes.is_gone(f"{host}:{pid}:{birth}0", "machine:boot:pids") == bool(birth)
    assert processes.is_gone(absent, "machine:earlier-boot:pids")
    for place in (None, "machine:boot:container", "twin:other-boot:pids", "nonsense"):
        assert not processes.is_gone(absent, place)
    for runner in (f"elsewhere-{absent}", f"{host}:0:1", f"{host}:x:1", None):
        assert not processes.is_gone(runner, "machine:boot:pids")
