from datetime import UTC, datetime, timedelta
from math import ceil

import pytest
from freezegun import freeze_time
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import projections
from ledger import Ledger
from ledger._domain.times import stamp
from ledger._errors import ConfigurationError
from ledger._store import Store
from projections._metrics.statistics import Buckets, Durations
from tests.projections.conftest import TOOLS, ByTool, X
from tests.support import CORPUS, needs_corpus


def work(ledger, day, agent, *tools, **details):
    with freeze_time(f"2026-01-{day:02}T12:00Z"), ledger.run(agent=agent, **details) as run:
        for name in tools:
            run.execute(name, X)
    return run.id


@pytest.fixture
def week(ledger):
    return [
        work(ledger, 1, "a", "look", "save", task="Write the Straße report"),
        work(ledger, 2, "b", "wipe", "absent", task_key="purge"),
        work(ledger, 3, "a", "flaky", "crash"),
        ledger.run(agent="b").id,
    ]


def test_actions_and_attempts_are_counted_apart(ledger, week):
    found = projections.metrics(ledger)

    assert found.actions.model_dump() == {"started": 6, "completed": 3, "failed": 3}
    assert found.tools.model_dump(exclude_defaults=True) == {"started": 5, "succeeded": 3, "failed": 2, "denied": 1}
    assert found.by_error_code == {"authorization_denied": 1, "execution_failed": 1, "tool_not_registered": 1}
    assert list(found.by_tool) == ["crash", "flaky", "look", "save", "wipe"]
    assert (found.by_agent["a"].started, found.by_agent["b"].denied, found.in_doubt) == (5, 1, 1)
    assert (found.latency_ms.count, found.most_denied_tools) == (5, ["wipe"])


def test_metrics_are_narrowed_by_agent_tool_and_time(ledger, week):
    def counted(**only):
        found = projections.metrics(ledger, **only)
        return sum(found.runs.values()), found.actions.started

    assert counted(agent="a") == (2, 4)
    assert counted(tool="flaky") == (1, 1)
    assert counted(since="2026-01-02T12:00Z", until="2026-01-03T12:00Z") == (1, 2)
    assert counted(agent="nobody") == (0, 0)


@pytest.mark.parametrize("indexed", [True, False])
def test_runs_are_narrowed_by_each_filter(ledger, location, week, indexed):
    reader = Store(location, "write" if indexed else "read")
    expected = [
        ({}, [3, 2, 1, 0]),
        ({"agent": "a"}, [2, 0]),
        ({"agent": "a", "limit": 1}, [2]),
        ({"agent": "a", "limit": 1, "before": week[2][-8:]}, [0]),
        ({"status": "running"}, [3]),
        ({"status": "completed", "limit": 2}, [2, 1]),
        ({"tool": "wipe", "limit": 1}, [1]),
        ({"task_key": "purge"}, [1]),
        ({"search": "STRASSE"}, [0]),
        ({"search": "%"}, []),
        ({"agent": "a\0' OR 1"}, []),
        ({"since": "2026-01-02T13:00+01:00", "until": datetime(2026, 1, 3, 12, tzinfo=UTC)}, [1]),
    ]

    for only, numbers in expected:
        assert [week.index(run.run_id) for run in projections.runs(reader, **only)] == numbers, only
    reader.close()


@pytest.mark.parametrize(
    "only", [{"status": "done"}, {"limit": 0}, {"since": "noon"}, {"since": "2027-01-01", "until": "2026-01-01"}]
)
def test_a_filter_that_makes_no_sense_is_refused(sqlite_path, only):
    with pytest.raises(ConfigurationError):
        projections.runs(sqlite_path, **only)


def test_several_ledgers_are_paged_as_one_and_none_counts_twice(ledger, location, tmp_path):
    with Ledger(tmp_path / "other.db", tools=TOOLS, policy=ByTool()) as other:
        made = [work((ledger, other)[day % 3 == 0], day, "a", "look") for day in range(1, 8)]
    both, paged = [location, tmp_path / "other.db", location], []

    while page := projections.runs(both, limit=2, before=paged[-1] if paged else None):
        paged += (run.run_id for run in page)

    assert paged == made[::-1]
    assert projections.metrics(both).tools.succeeded == 7


def test_a_bundle_is_not_counted_together_with_its_own_ledger(sqlite_path, tmp_path):
    with Ledger(sqlite_path) as ledger:
        ledger.run(agent="a").finish()
        projections.make_bundle(ledger, path := tmp_path / "all.bundle")

    with projections.Bundle(path) as bundle:
        for sources in ([bundle, sqlite_path], [sqlite_path, bundle]):
            with pytest.raises(ConfigurationError, match="name it alone"):
                projections.runs(sources)
        assert len(projections.runs([bundle, bundle])) == 1


def test_goals_count_as_last_judged_and_pass_k_draws_without_replacement(ledger):
    for task, outcomes in {"t1": "++-", "t2": "+-", "once": "+"}.items():
        for outcome in outcomes:
            with ledger.run(agent="a", task_key=task) as run:
                goal = run.goal("Do it")
                goal.missed()
                if outcome == "+":
                    goal.achieved()
                    run.achieved()

    found = projections.metrics(ledger)

    assert (found.goals.achieved, found.goals.missed) == (4, 2)
    assert found.pass_k == pytest.approx({"1": (2 / 3 + 1 / 2) / 2, "2": (1 / 3 + 0) / 2, "3": 0}, abs=1e-6)
    assert found.pass_k_tasks == {"1": 2, "2": 2, "3": 1}


@needs_corpus
def test_the_published_pass_k_of_tau_bench_is_reproduced(command, sqlite_path):
    command.text("import", CORPUS / "openai-chat/tau-bench-gpt-4o-airline.json", "--db", sqlite_path)

    found, shown = command.json("metrics", "--db", sqlite_path), command.text("metrics", "--db", sqlite_path)

    assert [round(chance, 3) for chance in found["pass_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert "pass^1 0.420 · pass^2 0.273 · pass^3 0.220 · pass^4 0.200" in shown
    assert (found["tools"]["succeeded"], found["tools"]["failed"]) == (1091, 73)


@given(st.lists(st.integers(0, 10**9), min_size=1))
def test_percentiles_are_within_half_a_percent_of_the_nearest_rank(microseconds):
    durations = Durations()
    for each in microseconds:
        durations.add(each)

    found = durations.latency()

    assert (found.count, found.sum, found.max) == (
        len(microseconds),
        sum(microseconds) / 1000,
        max(microseconds) / 1000,
    )
    for share in (50, 90, 95, 99):
        exact = sorted(microseconds)[ceil(len(microseconds) * share / 100) - 1] / 1000
        assert getattr(found, f"p{share}") == pytest.approx(exact, rel=0.005)


@pytest.mark.parametrize(
    ("step", "unit", "count"), [(1, "minute", 100), (30, "hour", 50), (720, "day", 50), (14400, "month", 33)]
)
def test_buckets_widen_with_the_span_and_lose_nothing(step, unit, count):
    buckets = Buckets()
    for number in reversed(range(100)):
        buckets.at(stamp(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number * step)))["started"] += 1

    listed = buckets.listed()

    assert (buckets.unit, len(listed), sum(bucket.started for bucket in listed)) == (unit, count, 100)
    assert listed[0].start == "2026-01-01T00:00:00.000000Z"


def test_a_hostile_name_stays_one_prometheus_label(ledger):
    with ledger.run(agent='a"} 1\nforged{x="\\') as run:
        run.execute("look", X)
    found = projections.metrics(ledger)

    families = {family.name: family.samples for family in text_string_to_metric_families(found.prometheus())}

    assert all(name.startswith("ledger_") for name in families)
    assert [(s.labels, s.value) for s in families["ledger_agent_calls"] if s.value] == [
        ({"agent": 'a"} 1\\nforged{x="\\', "status": "succeeded"}, 1)
    ]
