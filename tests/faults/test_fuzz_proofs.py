"""Damaged checkpoints, keys and bundles are refused by name, and never prove anything new."""

import io
from contextlib import closing, suppress

import pytest

from ledger import LedgerError
from ledger._errors import NewerFormatError
from ledger._proof.checkpoint import note_of
from ledger._proof.notes import VerifierKey
from ledger._proof.pasted import read_checkpoints, read_keys
from ledger._store import Store
from projections import verify, verify_bundle
from projections._bundle import write_bundle
from tests.faults.mutation import bounded, damaged_bytes, damaged_records, mutants
from tests.proof import scene


@pytest.fixture
def made(sqlite_path):
    return scene.record(sqlite_path)


def test_a_damaged_checkpoint_is_refused_or_says_what_was_signed(made, tmp_path):
    path, signed = tmp_path / "checkpoint", made.checkpoint

    for data in mutants(str(signed).encode(), share=3):
        path.write_bytes(data)
        with bounded(data), suppress(LedgerError):
            for read in read_checkpoints(path):
                if note_of(read).signed_by([VerifierKey.parse(made.key)]):
                    assert (read.origin, read.size, read.root) == (signed.origin, signed.size, signed.root)


def test_a_damaged_key_is_refused_or_is_the_same_key(made, tmp_path):
    path = tmp_path / "key"

    for data in mutants(f"{made.key}\n".encode(), share=2):
        path.write_bytes(data)
        for given in (path, data.decode(errors="surrogateescape")):
            with bounded(data), suppress(LedgerError):
                assert set(map(str, read_keys(given))) == {made.key}


@pytest.mark.parametrize("trusting", ["the given key", "this machine's keys"])
def test_a_damaged_bundle_gets_a_verdict_and_it_is_not_intact(made, sqlite_path, tmp_path, trusting):
    with closing(Store(sqlite_path, "write")) as store:
        write_bundle(store, file := io.BytesIO(), run_id=made.first)
    sound, keys = file.getvalue(), [made.key] if trusting == "the given key" else []

    for data in mutants(sound, damaged_bytes, damaged_records):
        (tmp_path / "bundle").write_bytes(data)
        with bounded(data), suppress(NewerFormatError):
            assert (verify_bundle(tmp_path / "bundle", keys=keys).verdict == "intact") == (data == sound)


def test_damage_to_the_files_kept_beside_the_key_gives_a_result_or_a_refusal(made, sqlite_path, ledger_home):
    with scene.opened(sqlite_path, seal=False) as ledger:
        scene.grow(ledger, 1)
        ledger.seal()
        kept = {path: path.read_bytes() for path in ledger_home.rglob("*") if path.is_file() and path.stat().st_size}
        assert len(kept) >= 3

        for path, sound in kept.items():
            for data in mutants(sound, share=0.15):
                path.write_bytes(data)
                with bounded(data):
                    with suppress(LedgerError):
                        verify(ledger)
                    with suppress(LedgerError):
                        assert ledger.seal().size == ledger._store.head()
                for original, whole in kept.items():
                    original.write_bytes(whole)

        assert verify(ledger).verdict == "intact"
