"""See scripts/freeze."""

import sys

from tests.frozen import formats, surface

match sys.argv[1:]:
    case ["surface"]:
        surface.freeze()
    case ["format"]:
        formats.freeze()
    case _:
        raise SystemExit("Usage: scripts/freeze surface|format")
