"""Handing evidence to an auditor, and reading it as one."""

import os
from typing import Self

from ledger._errors import ConfigurationError
from ledger._proof.pasted import read_keys
from ledger._proof.timestamps import read_authorities
from projections._bundle.unpacking import BundleStore
from projections._custody import public_keys
from projections._exports.destination import refuse_the_ledger, replacing
from projections._exports.exporting import Filters, export
from projections._query.ids import RunId
from projections._query.period import Time, period
from projections._query.served import is_remote
from projections._query.source import Source, opened
from projections._verify import Keys, Verification, verify


class Bundle:
    """A bundle as the source of any projection. It is verified first, and unless it is intact this raises `ProofError`.

    Its events lie in a temporary file until it is closed. With no `keys`, those under LEDGER_HOME are trusted.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, keys: Keys = (), timestamp_ca: str | os.PathLike[str] | None = None
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ConfigurationError(f"a bundle is given as a file's path, not {type(path).__name__}")
        self._path = os.fspath(path)
        self._store = BundleStore(self._path, read_keys(keys), read_authorities(timestamp_ca))

    @property
    def verification(self) -> Verification:
        return verify(self._store)

    def __fspath__(self) -> str:
        """A command that writes opens this path, and so reports that the file is no ledger."""
        return self._path

    def close(self) -> None:
        self._store.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def make_bundle(
    source: Source,
    path: str | os.PathLike[str],
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    since: Time = None,
    until: Time = None,
    content: bool = True,
    complete: bool = False,
) -> int:
    """Write a bundle, whole or not at all, and return how many events it holds. That needs the signing key."""
    during, run_id = period(since, until), None if run is None else str(getattr(run, "id", run))
    filters = Filters(run_id, agent, None, during.since, during.until, content, complete=complete)
    if not is_remote(source):
        _seal(source)
        with opened(source) as store:
            refuse_the_ledger(store, os.fspath(path))
    with replacing(os.fspath(path)) as file:
        return export(source, "bundle", filters, file).records


def verifier_key(source: Source) -> str:
    """The public key that verifies what this ledger signs now, as `ledger key` prints it."""
    _seal(source)
    return public_keys(source).current


def _seal(source: Source) -> None:
    """An open ledger may not have made its key yet, and should remember the history that it is about to sign."""
    if not is_remote(source) and (sealing := getattr(source, "_sealing", None)):
        sealing.attempt()
