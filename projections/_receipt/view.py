"""The receipt as users get it: the fields, with the ways to lay them out."""

from typing import TYPE_CHECKING

from projections._receipt.model import ReceiptFields

if TYPE_CHECKING:
    from rich.console import RenderableType


class Receipt(ReceiptFields):
    """What one run took responsibility for. Text that has been erased reads `[erased]`."""

    children: list["Receipt"]

    def __rich__(self) -> "RenderableType":
        from projections._receipt.screen import Screen

        return Screen(self)

    def full_text(self) -> str:
        """With every row. `str(receipt)` leaves out what does not fit one screen."""
        from projections._display.inert import as_text
        from projections._receipt.text import draw

        return as_text(draw(self))

    def markdown(self) -> str:
        """For a pull request or a ticket. Recorded text cannot act as Markdown."""
        from projections._receipt.markdown import write

        return write(self)
