"""The HTTP API for agents in any language."""

from starlette.applications import Starlette
from starlette.types import ASGIApp

from ledger._server.door import LARGEST_BODY
from ledger._server.service import Service


def app(service: Service) -> ASGIApp:
    return Starlette()


def largest_body(path: str) -> int:
    return LARGEST_BODY
