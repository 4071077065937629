"""The web viewer. It lays out what the other projections say, and judges nothing itself."""

from ledger._errors import MissingExtraError

try:
    import jinja2  # noqa: F401 - every module here needs it, or the markupsafe that comes with it.
except ImportError as error:
    raise MissingExtraError("the viewer", "web") from error
