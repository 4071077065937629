"""Where one call's time goes, by timing its parts in place."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from ledger._executor import bodies
from ledger._runtime.jobs import Job
from scripts.benchmarks import contenders
from scripts.benchmarks.stores import each_store

CALLS = 3000


def parts(location: str) -> dict[str, float]:
    """The median microseconds of each part of a call."""
    spent: dict[str, float] = defaultdict(float)
    samples: dict[str, list[float]] = defaultdict(list)

    def timing(append: Callable[..., int]) -> Callable[..., int]:
        def timed(*arguments: Any, **how: Any) -> int:
            began = time.perf_counter()
            position = append(*arguments, **how)
            spent["the two commits"] += time.perf_counter() - began
            return position

        return timed

    def start(job: Job, on_done: Callable[[], object], start: Callable[..., None] = Job.start_in_thread) -> None:
        spent["to the tool's thread and back"] -= time.perf_counter()
        start(job, on_done)

    def done(*arguments: Any) -> Any:
        spent["to the tool's thread and back"] += time.perf_counter()
        return of_job(*arguments)

    of_job = bodies.of_job
    with contenders.open_run(location) as run:
        database = run._executor.gate.store.database
        with (
            patch.object(database, "append", timing(database.append)),
            patch.object(Job, "start_in_thread", start),
            patch.object(bodies, "of_job", done),
        ):
            for _ in range(CALLS):
                spent.clear()
                (whole,) = contenders.timed(lambda: contenders.call_once(run), 1)
                spent["the pipeline"] = whole - sum(spent.values())
                for name, seconds in spent.items():
                    samples[name].append(seconds * 1e6)
    return {name: statistics.median(times) for name, times in samples.items()}


if __name__ == "__main__":
    for engine, fresh in each_store():
        with contenders.floor(fresh()) as floor:
            shown = {"the floor": statistics.median(floor(CALLS)) * 1e6, **parts(fresh())}
        print(f"{engine}: " + ", ".join(f"{name} {micros:.0f} µs" for name, micros in shown.items()))
