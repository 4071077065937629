"""Run writers under faults, and check what they leave. It exits with 1 on a violation, or if a fault fell short."""

import argparse
import asyncio
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from scripts.faults.aftermath import settle
from scripts.faults.checks import violations
from scripts.faults.crew import Crew
from scripts.faults.evidence import Evidence
from scripts.faults.ledger_server import LedgerServer
from scripts.faults.server_faults import CrampedServer, ServerFaults
from scripts.faults.storm import OF_THE_STORE, Storm
from scripts.faults.tools import AGENT, open_ledger
from tests.support.postgres import PgBouncer, find_binaries, find_pgbouncer

STORES = ("sqlite", "postgres", "pgbouncer")


def run_round(store: str, folder: Path, seed: int, kills: int, seconds: float, served: bool) -> bool:
    began, evidence, chance = time.monotonic(), Evidence(folder / "evidence"), random.Random(seed)
    print(f"\n{store}{' behind a server' * served}, seed {seed}", flush=True)
    with ExitStack() as stack:
        location, server_faults = str(folder / "ledger.db"), {}
        if store != "sqlite":
            postgres, pool = stack.enter_context(CrampedServer()), None
            if store == "pgbouncer":
                pool = stack.enter_context(PgBouncer(postgres.port, "transaction", size=4))
            server = stack.enter_context(ServerFaults(postgres, pool))
            location, server_faults = server.url, server.faults
        front = stack.enter_context(LedgerServer(location, folder, random.Random(chance.random()))) if served else None
        with Crew(front.url if front else location, evidence, random.Random(chance.random())) as crew:
            storm = Storm(crew, evidence, chance)
            if front:
                storm.faults = {name: fault for name, fault in storm.faults.items() if name not in OF_THE_STORE}
                storm.faults |= front.faults
            storm.faults |= server_faults
            counts = storm.rage(kills, seconds)
            crew.dismiss()
        if front:
            open_ledger(front.url, evidence).close()  # It delivers what killed writers had kept for the server.
            front.end()  # Or it would record their lapsed leases in the middle of the checks.
        for name, (happened, wanted) in counts.items():
            print(f"  {happened:5} {name}" + (f"   FAILED: {wanted} were to happen" if happened < wanted else ""))
        for line in settle(location, evidence).splitlines():
            print(f"  {line}")
        found = violations(location, evidence)
    for promise, broken in found.items():
        print(f"  {f'FAILED {len(broken)} times' if broken else 'ok'}: {promise}", *broken[:3], sep="\n      ")
    print(f"  {time.monotonic() - began:.0f} s", flush=True)
    return not any(found.values()) and all(happened == wanted for happened, wanted in counts.values())


def warm_up(folder: Path) -> None:
    """Whatever is imported or built on first use is then inherited by each writer."""
    evidence, location = Evidence(folder), str(folder / "ledger.db")
    with open_ledger(location, evidence) as ledger, ledger.run(agent=AGENT) as run:
        run.execute("pay", {"job": "pay"}, idempotency_key="pay")
        asyncio.run(run.aexecute("pay_async", {"job": "pay_async"}))
    violations(location, evidence)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the plan, but not the timing")
    parser.add_argument("--kills", type=int, default=500, help="on each store; other faults come once in 50 kills")
    parser.add_argument("--seconds", type=float, default=1200, help="the longest that one store's faults may go on")
    parser.add_argument("--store", choices=STORES, help="only this one")
    parser.add_argument("--server", action="store_true", help="put a ledger server in between, and kill it as often")
    options = parser.parse_args()
    if options.kills < 1:
        parser.error("--kills must be at least 1")
    if options.store != "sqlite" and not find_binaries():
        parser.error("the PostgreSQL round needs the server's programs; without them, use --store sqlite")
    if options.store in (None, "pgbouncer") and not find_pgbouncer():
        parser.error("the pooled round needs pgbouncer; without it, use --store sqlite or --store postgres")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="ledger-chaos-"))
    os.environ["LEDGER_HOME"] = str(folder / "home")
    warm_up(folder / "warm")
    stores = [options.store] if options.store else STORES
    clean = [
        run_round(store, folder / store, options.seed, options.kills, options.seconds, options.server)
        for store in stores
    ]
    if not all(clean):
        print(f"\nFAILED. The evidence is in {folder}")
        return 1
    shutil.rmtree(folder)
    print("\nclean")
    return 0


if __name__ == "__main__":
    sys.exit(main())
