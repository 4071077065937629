"""The cost of one call: us, the floor and the peers, taking turns so that noise hits all alike."""

import os
import statistics
from contextlib import ExitStack, closing

import projections
from ledger._store import Store
from scripts.benchmarks import contenders
from scripts.benchmarks.stores import Fresh, each_store

ROUNDS, CALLS = 20, 256


def compare(engine: str, fresh: Fresh) -> None:
    entrants = {
        "floor": contenders.floor,
        "execution-ledger": contenders.ours,
        "execution-ledger, 64 tasks": contenders.ours_with_64_tasks,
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
    floor = statistics.median(times["floor"])
    print(f"\n{engine:30}{'median µs':>10}{'p99 µs':>10}{'calls/s':>10}{'/ floor':>10}")
    for name, taken in times.items():
        median, p99 = statistics.median(taken), statistics.quantiles(taken, n=100)[98]
        print(f"{name:30}{median * 1e6:10.0f}{p99 * 1e6:10.0f}{len(taken) / sum(taken):10.0f}{median / floor:10.2f}")
    print(
        f"disk per call, with indexes: {disk_bytes(locations['execution-ledger']) / ((ROUNDS + 1) * CALLS):.0f} bytes"
    )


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
