"""Bash's syntax tree, for a bounded amount of work. Importing this loads the parser.

On some texts that are not shell, the parser's time grows with the square of their tokens, or it reads them over and
over. So its work is counted, and not timed: every process must come to the same answer.
"""

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 256


class BoundedParser:
    """All the texts that it parses share one allowance."""

    def __init__(self, *, rounds: int, read_bytes: int) -> None:
        """`rounds` is the most for one text alone. A round is ten to twenty words, and a here-document is one word."""
        self._work, self._reads = rounds * (rounds + 1) // 2, read_bytes // _CHUNK

    def parse(self, source: bytes, *, with_errors: bool = False) -> Node | None:
        """None if the text is not shell, or the allowance is spent."""
        rounds = 0

        def chunk(at: int, _: object) -> bytes:
            self._reads -= 1
            return source[at : at + _CHUNK] if self._reads >= 0 else b""

        def gives_up(_: int, has_error: bool) -> bool:
            nonlocal rounds
            rounds += 1
            self._work -= rounds  # Each may take longer than the one before.
            return self._work < 0 or (has_error and not with_errors)

        try:
            root = Parser(_BASH).parse(chunk, progress_callback=gives_up).root_node
        except ValueError:  # It gave up.
            return None
        return None if self._reads < 0 or (root.has_error and not with_errors) else root
