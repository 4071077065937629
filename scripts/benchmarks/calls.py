"""The cost of one call: us, the release, the floor and the peers, taking turns so that noise hits all alike."""

import os
import statistics
from contextlib import ExitStack, closing
from functools import partial

import projections
from ledger._store import Store
from scripts.benchmarks import contenders
from scripts.benchmarks.stores import Fresh, each_store

ROUNDS, CALLS = 20, 256
OURS, RELEASE, CROWD = "execution-ledger", "the release", ", 64 tasks"


def compare(engine: str, fresh: Fresh) -> None:
    release = os.environ["BENCH_RELEASE"]
    entrants = {
        "floor": contenders.floor,
        OURS: partial(contenders.apart, "ours", ""),
        RELEASE: partial(contenders.apart, "ours", release),
        OURS + CROWD: partial(contenders.apart, "ours_with_64_tasks", ""),
        RELEASE + CROWD: partial(contenders.apart, "ours_with_64_tasks", release),
        "DBOS step": contenders.dbos_step,
        **({"agent-ledger": contenders.agent_ledger} if engine == "PostgreSQL" else {}),
    }
    locations = {name: fresh() for name in entrants}
    times: dict[str, list[float]] = {name: [] for name in entrants}
    with ExitStack() as stack:
        batches = {name: stack.enter_context(start(locations[name])) for name, start in entrants.items()}
        for batch in batches.values():
            batch(CALLS)
        for _ in range(ROUNDS):
            for name, batch in batches.items():
                times[name] += batch(CALLS)
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    rates = {name: len(taken) / sum(taken) for name, taken in times.items()}
    floor = medians["floor"]
    print(f"\n{engine:30}{'median µs':>10}{'p99 µs':>10}{'calls/s':>10}{'/ floor':>10}")
    for name, median in medians.items():
        p99 = statistics.quantiles(times[name], n=100)[98]
        print(f"{name:30}{median * 1e6:10.0f}{p99 * 1e6:10.0f}{rates[name]:10.0f}{median / floor:10.2f}")
    print(f"time above the floor: {(medians[OURS] - floor) / (medians[RELEASE] - floor):.0%} of the release's")
    print(f"against a DBOS step: {medians['DBOS step'] / medians[OURS]:.2f}x as fast")
    print(f"64 tasks: {rates[OURS + CROWD] / rates[RELEASE + CROWD]:.2f}x the release's rate")
    print(f"disk per call, with indexes: {disk_bytes(locations[OURS]) / ((ROUNDS + 1) * CALLS):.0f} bytes")


def disk_bytes(location: str) -> int:
    with closing(Store(location, "write")) as store:
        projections.rebuild(store)
        if store.database.dialect == "postgres":
            tables = "FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"
            return int(store.database.query(f"SELECT sum(pg_total_relation_size(oid)) {tables}")[0][0])
    return os.path.getsize(location)


if __name__ == "__main__":
    for store in each_store():
        compare(*store)
