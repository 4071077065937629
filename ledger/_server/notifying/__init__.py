"""Telling people of a waiting call, a doubt and a broken seal. All of it runs beside the calls, never in their way."""

from collections.abc import Sequence

from ledger._server.notifying.courier import Courier
from ledger._server.notifying.destinations import Destination, load
from ledger._server.notifying.seal_watch import SealWatch
from ledger._server.service import Service

__all__ = ["Destination", "load", "start"]


def start(service: Service, destinations: Sequence[Destination], own_url: str) -> None:
    seal, viewer = SealWatch(service), service.public_url or own_url.rstrip("/")
    if any("seal.broken" in destination.events for destination in destinations):
        service.keep_up("verifying the seal", seal.check)
    for destination in destinations:
        courier = Courier(service.store, destination, seal, viewer, service.stopping)
        service.keep_up(f"notifying {destination.name}", courier.make_round)
