"""A bundle's events in a temporary store, so that every projection can read them."""

import os
from collections.abc import Sequence
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ledger._domain.lookups import lookup_keys
from ledger._proof.checkpoint import ORIGIN_PREFIX
from ledger._proof.errors import ProofError
from ledger._proof.findings import Findings
from ledger._proof.notes import VerifierKey
from ledger._proof.timestamps import Authorities
from ledger._store import Store
from ledger._store.mapper import Row
from ledger._store.raw import place_row
from projections._bundle.reading import check_bundle
from projections._bundle.rule import Envelope, Scope
from projections._query.source import PartialStore


class BundleStore(PartialStore):
    """It is read-only, and its positions have gaps. The file is read once, so what was checked is what is shown."""

    def __init__(self, path: str, keys: Sequence[VerifierKey], authorities: Authorities | None) -> None:
        self._folder, self._path = TemporaryDirectory(prefix="ledger-bundle-"), path
        unpacked = os.path.join(self._folder.name, "events.db")
        try:
            with open(os.path.expanduser(path), "rb") as file:
                self.findings = _unpack(file, unpacked, keys, authorities)
            _require_proof(path, self.findings)
            super().__init__(unpacked, "read")
        except BaseException:
            self._folder.cleanup()
            raise
        self.ledger_id = (self.findings.origin or "").removeprefix(ORIGIN_PREFIX)
        self.database.location = path

    @property
    def location(self) -> str:
        return os.path.abspath(self._path)

    def shortfall(self, asked: Scope, content: bool) -> str | None:
        """What it holds, in words, if that may be less than was asked for."""
        found = self.findings
        return None if Scope(**found.selection).contains(asked) and found.with_content >= content else found.notes[0]

    def discard(self) -> None:
        self.close()
        self._folder.cleanup()


def _unpack(file: BinaryIO, path: str, keys: Sequence[VerifierKey], authorities: Authorities | None) -> Findings:
    with closing(Store(path)) as store, store.database.transaction() as transaction:

        def keep(position: int, state: str, envelope: Envelope, content: str | None) -> None:
            stream, version = envelope["originator_id"], envelope["originator_version"]
            body = content.encode() if content else None
            row = Row(stream, version, envelope["type"], state.encode(), body, lookup_keys(envelope))
            place_row(transaction, position, row)

        return check_bundle(file, keys, (), authorities, keep)


def _require_proof(path: str, found: Findings) -> None:
    if found.problems:
        position, problem = found.problems[0]
        raise ProofError(
            f"{path} is broken, so nothing of it is shown: {f'position {position}: ' * bool(position)}{problem}"
        )
    if not found.sealed:
        raise ProofError(f"nothing trusted vouches for {path}, so nothing of it is shown; pass its key with --key")
    if found.lacks_time:
        raise ProofError(f"no timestamp of that authority vouches for {path}, so nothing of it is shown")
