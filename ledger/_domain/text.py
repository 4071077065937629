"""Making any text storable without hiding what it held."""

LABEL_LENGTH = 200


def storable(text: str) -> str:
    """The text, with each lone surrogate (which UTF-8 cannot hold) spelled as an escape."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def spelled_out(text: str, *, lines: bool = False) -> str:
    """Each unprintable character as its escape. Newlines stay only if `lines`."""
    return "".join(c if c.isprintable() or (lines and c == "\n") else ascii(c)[1:-1] for c in text)


def label(text: str) -> str:
    """Outside text made fit for an envelope or an index: one short line, unprintable characters spelled out."""
    if len(text) <= LABEL_LENGTH and text.isprintable():
        return text
    shown = spelled_out(text[: LABEL_LENGTH + 1])
    if len(shown) <= LABEL_LENGTH:
        return shown
    import hashlib  # Slow to load, and every command and hook imports this module first.

    # Long names that start alike must stay apart.
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]
    return f"{shown[: LABEL_LENGTH - 17]}…{digest}"


def describe(error: BaseException) -> str:
    """An exception's type and message, even if asking it for its message fails."""
    try:
        message = str(error)
    except Exception:
        message = "(its message could not be read)"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
