"""The CEL library. What we assume of it beyond its public names is all here, and each assumption may fail safely."""

import re
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any

from ledger._errors import ConfigurationError

if TYPE_CHECKING:
    from cel import Program

_NATIVE = "cel.cel"


def compiled(source: str) -> "Program":
    try:
        program: Program = _library().compile(source)
    except ValueError as error:
        found = re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?([^\n]*?)(?: expecting |\n|$)", str(error))
        problem = f"{found[3]}, at column {found[2]} of {source!r}" if found else str(error)
        hint = "compare with ==, <= or !=, join with && or ||, and put text in quotes"
        raise ConfigurationError(f"`when` is not valid CEL: {problem}; {hint}") from None
    return program


@cache
def _library() -> Any:
    """The native module alone, if it is where we expect it.

    Importing the package also loads its command line, which would about double the time that a hook takes.
    """
    package = None if "cel" in sys.modules else find_spec("cel")
    spec = package and PathFinder.find_spec(_NATIVE, package.submodule_search_locations)
    if not spec or not spec.loader:
        return import_module("cel")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    # A native module may be started only once, so a later `import cel` must find this one.
    native = sys.modules.setdefault(_NATIVE, module)
    return native if hasattr(native, "compile") else import_module("cel")
