"""What the ledger raises. A tool's failure is a result, never one of these."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ledger._domain.result import Result


class LedgerError(Exception):
    """Base of our errors. The message names the cause and is fit to show to a user."""


class ConfigurationError(LedgerError, ValueError):
    """A tool, policy, limit or argument cannot be used as given."""


class MissingExtraError(LedgerError, ImportError):
    """A feature needs a package that the base install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        from ledger._extras import how_to_install

        feature, extra = self.args
        return f"{feature} needs the '{extra}' extra. {how_to_install(extra)}"


class UnknownIdError(LedgerError, LookupError):
    """No record has this id, or several start with it."""


class IllegalTransitionError(LedgerError):
    """The recorded history forbids this step."""


class StoreError(LedgerError):
    """The store could not be opened, read or written."""


class NoLedgerError(StoreError):
    """What is at this address, if anything, is not a ledger. `blank` is an empty file or database."""

    def __init__(self, message: str, address: str = "", *, blank: bool = False) -> None:
        super().__init__(message)
        self.address, self.blank = address, blank


class DamagedStoreError(StoreError):
    """The store was a ledger, and can no longer be read as one."""


class NewerFormatError(StoreError):
    """A later release wrote this, in a format that this one does not read."""


class StoreBusyError(StoreError):
    """Another writer held the lock for longer than we may wait. Nothing was written."""


class ReadOnlyStoreError(StoreError):
    """This process may read the store, but not write to it."""


class NotPermittedError(StoreError):
    """The credential is not accepted, or whoever it names may not do this. Nothing was written."""


class UnreachableError(StoreError):
    """The server gave no answer."""


class ConflictError(StoreError):
    """A rival wrote the same step first. Nothing was written."""


class OvertakenError(StoreError):
    """A rival changed what the caller went by, so the caller must look again. Nothing was written."""


class OutcomeNotRecorded(LedgerError):
    """The tool ran, but its outcome could not be stored. Use `result`; do not repeat the call."""

    def __init__(self, result: "Result", cause: object) -> None:
        super().__init__(result, str(cause))
        self.result = result

    def __str__(self) -> str:
        return f"action {self.result.action_id} ended as {self.result.status}, but that was not stored: {self.args[1]}"


class NotActionableError(LedgerError):
    """The block of `run.action` may not start. The refusal is recorded, and is in `result`."""

    def __init__(self, result: "Result") -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.error.message if self.result.error else self.result.status


class ToolError(Exception):
    """Raise this in a tool for a structured failure. Say `effect="none"` only if nothing changed."""

    def __init__(self, code: str, message: str, *, effect: Literal["none", "applied", "unknown"] = "unknown") -> None:
        if not isinstance(code, str) or not code:
            raise ConfigurationError(f"a ToolError's code must be non-empty text, not {code!r}")
        if effect not in ("none", "applied", "unknown"):
            raise ConfigurationError(f"a ToolError's effect must be 'none', 'applied' or 'unknown', not {effect!r}")
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.effect = effect

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
