"""Why something could not be signed or believed."""

from ledger._errors import LedgerError


class ProofError(LedgerError):
    """A key, checkpoint or proof is missing or malformed, or the log contradicts it. Nothing was signed."""


class NoKeyError(ProofError):
    """This machine does not hold the ledger's signing key."""


class InconsistentHistoryError(ProofError):
    """The store does not continue what was sealed before, so nothing was signed."""
