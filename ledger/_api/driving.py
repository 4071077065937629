"""Handing a piece of work to the driver that suits its caller."""

import threading
from collections.abc import Callable

from ledger._errors import ConfigurationError
from ledger._executor import sync_driver
from ledger._executor.services import Services
from ledger._executor.steps import Interruption, Steps, T

Work = Callable[[Interruption], Steps[T]]


def run_sync(services: Services, work: Work[T], cancel: threading.Event | None = None) -> T:
    interruption = _interruption(cancel)
    return sync_driver.drive(work(interruption), services.journal, interruption)


async def run_async(services: Services, work: Work[T], cancel: threading.Event | None = None) -> T:
    # A sync program should not pay for importing asyncio.
    from ledger._executor import async_driver

    interruption = _interruption(cancel)
    return await async_driver.drive(work(interruption), services.journal, interruption)


def _interruption(cancel: threading.Event | None) -> Interruption:
    if cancel is not None and not hasattr(cancel, "is_set"):
        raise ConfigurationError(f"cancel must be a threading.Event, not {cancel!r}")
    return Interruption(cancel)
