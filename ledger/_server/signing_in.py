"""The viewer of a server, where people sign in."""

from starlette.applications import Starlette
from starlette.types import ASGIApp

from ledger._server.service import Service


def viewer(service: Service) -> ASGIApp:
    return Starlette()
