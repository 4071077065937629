"""How long an erasure takes in a large SQLite ledger, and how long another process's calls wait meanwhile."""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import projections
from scripts.benchmarks import scale_data
from scripts.benchmarks.contenders import INPUT

ROUNDS = {"first erasure": 0, "second erasure": 0, "with VACUUM": 2**62}
"""Each with the size up to which the file is rewritten."""


def keep_calling(location: str, longest: Any, stop: Any) -> None:
    with scale_data.open_ledger(location) as ledger, ledger.run(agent="bench") as run:
        while not stop.wait(0.005):
            began = time.monotonic()
            run.execute("noop", INPUT)
            longest.value = max(longest.value, time.monotonic() - began)


def measure(location: str, events: int) -> None:
    with scale_data.open_ledger(location) as ledger:
        for number in range(len(ROUNDS)):
            with ledger.run(
                agent="bench", task=f"person-{number}@example.com", subjects=[f"person-{number}@example.com"]
            ):
                scale_data.fill(location, events * (number + 1) // len(ROUNDS))
    print(f"{events:,} events, {os.path.getsize(location) / 1e6:,.0f} MB", flush=True)
    spawning = multiprocessing.get_context("spawn")
    longest, stop = spawning.Value("d"), spawning.Event()
    (writer := spawning.Process(target=keep_calling, args=(location, longest, stop))).start()
    try:
        time.sleep(5)
        longest.value = 0
        time.sleep(5)
        print(f"no erasure: the longest call took {longest.value:.2f} s", flush=True)
        for number, (name, size) in enumerate(ROUNDS.items()):
            subject, began, longest.value = f"person-{number}@example.com", time.monotonic(), 0
            with scale_data.open_ledger(location) as ledger, patch("ledger._store.scrub.QUICKLY_REWRITTEN", size):
                residue = ledger.erase(subject=subject, reason="benchmark").residue
            took = time.monotonic() - began
            time.sleep(2)
            found = subprocess.run(["grep", "-rlF", subject, Path(location).parent], capture_output=True).stdout
            left = residue or found.decode().strip() or "in no file"
            print(f"{name}: {took:.1f} s; the longest call took {longest.value:.2f} s; text {left}", flush=True)
    finally:
        stop.set()
        writer.join()
    print(projections.verify(location).verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory(prefix="ledger-") as folder:
        os.environ["LEDGER_HOME"] = os.path.join(folder, "home")
        measure(os.path.join(folder, "ledger.db"), events)


if __name__ == "__main__":
    main()
