"""One signed file that proves a run, or a stretch of time, without the store. docs/bundle-format.md is its contract."""

from projections._bundle.writing import write_bundle

__all__ = ["write_bundle"]
