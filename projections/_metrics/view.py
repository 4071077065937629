"""The metrics as users get them: the fields, with the ways to lay them out."""

from typing import TYPE_CHECKING

from projections._metrics.model import MetricsFields

if TYPE_CHECKING:
    from rich.console import RenderableType


class Metrics(MetricsFields):
    def __rich__(self) -> "RenderableType":
        from projections._metrics.text import draw

        return draw(self)

    def prometheus(self) -> str:
        """In Prometheus's text format."""
        from projections._metrics.prometheus import write

        return write(self)
