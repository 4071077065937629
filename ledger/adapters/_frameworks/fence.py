"""The private names of a framework stand only in its `*_internals` module, which checks them when it is imported."""

from ledger._errors import ConfigurationError


def require(package: str, owner: object, *names: str) -> None:
    """Without this, a name that is gone could leave a call ungoverned, or fail in the middle of a run."""
    for name in names:
        if not hasattr(owner, name):
            raise ConfigurationError(
                f"this release of {package} no longer has {name}, which the ledger's adapter needs; "
                f"install an earlier {package}, or upgrade execution-ledger"
            )
