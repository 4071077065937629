"""The read side. Each function takes a `Ledger`, a path or a URL, and answers from the log as it is now."""

import lazy_loader as _lazy_loader

# The public names are those of __init__.pyi. A command pays only for those that it uses.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
