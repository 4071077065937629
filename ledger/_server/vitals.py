"""How this one server is doing, in Prometheus's text format."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ledger._server.policy_files import RELOADING
from ledger._server.service import Service


def vitals(service: Service) -> str:
    registry, troubles = CollectorRegistry(), list(service.troubles)
    for name, about, value in (
        ("held_requests", "Requests that wait for an answer or a cancellation.", service.waiting.held.total()),
        ("policy_in_force", "0 if the policy file has a fault, so an earlier one holds.", RELOADING not in troubles),
        ("chores_failing", "Background chores whose last try failed.", len(troubles)),
    ):
        Gauge(f"ledger_server_{name}", about, registry=registry).set(value)
    failing = Gauge("ledger_server_chore_failing", "1 for each such chore.", ["chore"], registry=registry)
    for chore in troubles:
        failing.labels(chore).set(1)
    return generate_latest(registry).decode()
