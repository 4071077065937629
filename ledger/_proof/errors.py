"""Why something could not be signed or believed."""

from ledger._errors import LedgerError


class ProofError(LedgerError):
    """A key, checkpoint or proof is malformed, or does not hold."""


class NoKeyError(ProofError):
    """This machine does not hold the ledger's signing key."""


class InconsistentHistoryError(ProofError):
    """The store does not continue what was sealed before, so nothing was signed."""
