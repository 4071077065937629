"""A rule's `when`: a CEL expression that must give true or false, and in which no comparison crosses types."""

import re
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from ledger._errors import ConfigurationError
from ledger._policy.expression import bound_names, depth_bound, input_fields, tokens_of, with_strict_equality
from ledger._policy.judging import CannotTell, Gaps
from ledger._policy.protocol import PolicyRequest
from ledger._policy.toml_file import suggestion

_VARIABLES = {
    "input": "input",
    "agent": "agent",
    "tool": "tool_id",
    "action_class": "action_class",
    "surface": "surface",
    "server": "server",
    "target": "target",
    "targets": "targets",
    "ancestors": "ancestors",
}
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_FUNCTIONS = (
    *("size", "contains", "startsWith", "endsWith", "matches"),
    *("bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
)
# The library recurses on the native stack, where an overflow would end the process.
_DEEPEST = 200


class Condition:
    def __init__(self, source: str) -> None:
        tokens = tokens_of(source)
        if depth_bound(tokens) > _DEEPEST:
            raise ConfigurationError("`when` is too long or too deeply nested; split it, or use `in [...]`")
        written = _compile(source)
        bound = bound_names(tokens)
        for name in written.variables():
            if name not in (*_VARIABLES, *_TYPES, *bound):
                hint = suggestion(name, [*_VARIABLES, *([] if name[:3] in ("inp", "arg") else [f"input.{name}"])])
                raise ConfigurationError(f"`when` uses the unknown name {name!r}{hint}")
        for name in written.functions():
            if name.isidentifier() and name not in _FUNCTIONS:
                raise ConfigurationError(f"`when` calls the unknown function {name!r}{suggestion(name, _FUNCTIONS)}")
        if shadowed := bound & _VARIABLES.keys():
            raise ConfigurationError(f"`when` uses {min(shadowed)!r} as a loop variable; choose another name")
        _check_patterns(tokens)
        self.variables = frozenset(written.variables()) & _VARIABLES.keys()
        self.fields = input_fields(tokens)
        self._program = _compile(with_strict_equality(tokens))

    def needs(self, request: PolicyRequest, gaps: Gaps) -> bool:
        return any(map(gaps.field, self.fields)) or (gaps.targets and bool(self.variables & {"target", "targets"}))

    def holds(self, request: PolicyRequest, *, allowing: bool) -> bool:
        """`target` stands for each target in turn: to allow, all must pass, and to ask or deny, one is enough."""
        context = {name: getattr(request, _VARIABLES[name]) for name in self.variables - {"target"}}
        targets = request.targets if "target" in self.variables else ()
        answers = (self._evaluate({**context, "target": target}) for target in targets or (None,))
        return all(answers) if allowing else any(answers)

    def _evaluate(self, context: dict[str, Any]) -> bool:
        try:
            result = self._program.execute({**context, "_equal": _equal, "_member": _member})
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in the library is not an Exception.
            raise CannotTell(self._trouble(error)) from None
        if not isinstance(result, bool):
            raise CannotTell("it gave neither true nor false")
        return result

    def _trouble(self, error: BaseException) -> str:
        # The library's messages can quote the input, which may be secret.
        if isinstance(error, KeyError):
            known = error.args and any(error.args[0] in path for path in self.fields)
            return f"the input has no field {error.args[0]!r}" if known else "a key is missing"
        if isinstance(error, TypeError):
            return "a value has the wrong type"
        return f"it raised {type(error).__name__}"


def _equal(left: Any, right: Any) -> bool | None:
    """None if the types differ, which fails in CEL. Raising here would make the library write to the log."""
    if _kind(left) is not _kind(right):
        return None
    if isinstance(left, dict):
        return left.keys() == right.keys() and _equal(list(left.values()), [right[key] for key in left])
    if isinstance(left, list):
        pairs = set(map(_equal, left, right))
        return False if len(left) != len(right) or False in pairs else None if None in pairs else True
    return bool(left == right)


def _member(item: Any, collection: Any) -> bool | None:
    if not isinstance(collection, list | dict):
        return None
    answers = {_equal(item, member) for member in collection}
    return None if answers == {None} else True in answers


def _kind(value: object) -> type:
    return float if type(value) is int else type(value)


def _check_patterns(tokens: list[str]) -> None:
    for at, token in enumerate(tokens[:-3]):
        if token == "matches" and tokens[at + 2][-1] in "\"'" and tokens[at + 3] == ")":
            try:
                _compile(f'"".matches({tokens[at + 2]})').execute({})
            except (RuntimeError, TypeError):
                raise ConfigurationError(f"in `when`, {tokens[at + 2]} is not a valid regular expression") from None


def _compile(source: str) -> Any:
    try:
        return _library().compile(source)
    except ValueError as error:
        found = re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?([^\n]*?)(?: expecting |\n|$)", str(error))
        problem = f"{found[3]}, at column {found[2]} of {source!r}" if found else str(error)
        hint = "compare with ==, <= or !=, join with && or ||, and put text in quotes"
        raise ConfigurationError(f"`when` is not valid CEL: {problem}; {hint}") from None


@cache
def _library() -> Any:
    """The native module alone. Importing its package would also load a command line, which takes far longer."""
    package = None if "cel" in sys.modules else find_spec("cel")
    spec = package and PathFinder.find_spec("cel.cel", package.submodule_search_locations)
    if not spec or not spec.loader:
        return import_module("cel")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    # A native module may be started only once, so a later `import cel` must find this one.
    return sys.modules.setdefault("cel.cel", module)
