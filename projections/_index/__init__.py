"""Tables that spare `runs` and `metrics` a pass over the log. They are a cache, and hold no content."""

from projections._index.checking import Audit, Difference, check
from projections._index.reading import Index, consult
from projections._index.writing import rebuild

__all__ = ["Audit", "Difference", "Index", "check", "consult", "rebuild"]
