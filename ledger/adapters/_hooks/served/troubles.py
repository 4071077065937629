"""What can go wrong between a hook and its server. `ledger._errors` takes too long to import."""


class HookError(Exception):
    """The message is fit to show."""


class UndeliveredError(HookError):
    """The same request may succeed later, once someone has mended the token, the address or the server."""


class UnreachableError(UndeliveredError):
    """It may pass by itself, and the request may have arrived."""


class RefusedError(HookError):
    """The server will never take this request."""
