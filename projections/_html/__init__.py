"""What the other projections say, laid out as HTML for the viewer and for the export. It judges nothing itself."""

from ledger._errors import MissingExtraError

try:
    import jinja2  # noqa: F401 - every module here needs it, or the markupsafe that comes with it.
except ImportError as error:
    raise MissingExtraError("the viewer", "web") from error
