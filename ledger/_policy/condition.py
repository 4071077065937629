"""The CEL expressions of a policy file, in which no comparison crosses types. A `when` must give true or false."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ledger._errors import ConfigurationError
from ledger._policy.cel_functions import FAILURES, FUNCTIONS, GETTERS
from ledger._policy.cel_library import compiled
from ledger._policy.cel_rewriting import rewritten
from ledger._policy.expression import bound_names, depth_bound, input_fields, tokens_of
from ledger._policy.judging import CannotTell, Gaps
from ledger._policy.protocol import PolicyRequest
from ledger._policy.toml_file import suggestion

if TYPE_CHECKING:
    from cel import Program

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
    "sandbox": "sandbox",
}
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_FUNCTIONS = (
    *("size", "contains", "startsWith", "endsWith", "matches"),
    *("bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"),
    *GETTERS,
)
# The library recurses on the native stack, where an overflow would end the process.
_DEEPEST = 200
_TOO_DEEP = "it nests too many comparisons, conversions or sums of times"


class Expression:
    def __init__(self, source: str, key: str) -> None:
        try:
            self._compile(source)
        except ConfigurationError as error:
            raise ConfigurationError(str(error).replace("`when`", f"`{key}`")) from None

    def _compile(self, source: str) -> None:
        tokens = tokens_of(source)
        if depth_bound(tokens) > _DEEPEST:
            raise ConfigurationError("`when` is too long or too deeply nested; split it, or use `in [...]`")
        written = compiled(source)
        bound = bound_names(tokens)
        for name in written.variables():
            if name not in (*_VARIABLES, *_TYPES, *bound):
                hint = suggestion(name, [*_VARIABLES, *([] if name[:3] in ("inp", "arg") else [f"input.{name}"])])
                raise ConfigurationError(f"`when` uses the unknown name {name!r}{hint}")
        for name in written.functions():
            if name.isidentifier() and name not in _FUNCTIONS:
                raise ConfigurationError(f"`when` calls the unknown function {name!r}{suggestion(name, _FUNCTIONS)}")
        # Policies from before `sandbox` was a variable may loop over that name, and must still load.
        if shadowed := bound & _VARIABLES.keys() - {"sandbox"}:
            raise ConfigurationError(f"`when` uses {min(shadowed)!r} as a loop variable; choose another name")
        _check_patterns(tokens)
        self.variables = frozenset(written.variables()) & _VARIABLES.keys()
        self.fields = input_fields(tokens)
        self._tokens = tokens
        self._program: Program | None = None
        # What we add can take an expression that is valid as written past the depth that the library parses.
        with suppress(ConfigurationError):
            self._program = compiled(rewritten(tokens, bound))
            self._functions = {name: FUNCTIONS[name] for name in self._program.functions() if name in FUNCTIONS}

    def warnings(self) -> list[str]:
        deep = [] if self._program else [f"`when` fails closed for every call: {_TOO_DEEP}; split it"]
        return [*deep, *_bad_literals(self._tokens)]

    def needs(self, request: PolicyRequest, gaps: Gaps) -> bool:
        return any(map(gaps.field, self.fields)) or (gaps.targets and bool(self.variables & {"target", "targets"}))

    def value(self, request: PolicyRequest) -> Any:
        if "target" in self.variables and len(request.targets) > 1:
            raise CannotTell("the call has several targets")
        return self._evaluate({name: getattr(request, _VARIABLES[name]) for name in self.variables})

    def _evaluate(self, context: dict[str, Any]) -> Any:
        if self._program is None:
            raise CannotTell(_TOO_DEEP)
        try:
            return self._program.execute({**context, **self._functions})
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in the library is not an Exception.
            raise CannotTell(self._trouble(error)) from None

    def _trouble(self, error: BaseException) -> str:
        # The library's messages can quote the input, which may be secret.
        if isinstance(error, KeyError):
            if error.args and error.args[0] in FAILURES:
                return FAILURES[error.args[0]]
            known = error.args and any(error.args[0] in path for path in self.fields)
            return f"the input has no field {error.args[0]!r}" if known else "a key is missing"
        if isinstance(error, TypeError):
            return "a value has the wrong type"
        return f"it raised {type(error).__name__}"


class Condition(Expression):
    def __init__(self, source: str) -> None:
        super().__init__(source, "when")

    def holds(self, request: PolicyRequest, *, allowing: bool) -> bool:
        """`target` stands for each target in turn: to allow, all must pass, and to ask or deny, one is enough."""
        context = {name: getattr(request, _VARIABLES[name]) for name in self.variables - {"target"}}
        targets = request.targets if "target" in self.variables else ()
        answers = (_truth(self._evaluate({**context, "target": target})) for target in targets or (None,))
        return all(answers) if allowing else any(answers)


def _truth(result: Any) -> bool:
    if not isinstance(result, bool):
        raise CannotTell("it gave neither true nor false")
    return result


def _bad_literals(tokens: list[str]) -> Iterator[str]:
    """Such a file still loads, since the rule may never come to that part, or may be the only one that is wrong."""
    for name, bracket, literal, end in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        if name in ("duration", "timestamp", *GETTERS) and (bracket, end) == ("(", ")") and literal[-1] in "\"'":
            time = ["timestamp", "(", "0", ")", "."] if name in GETTERS else []
            try:
                compiled(rewritten([*time, name, "(", literal, ")"])).execute(FUNCTIONS)
            except KeyError:
                yield f"`when` fails closed at {name}({literal}): {FAILURES[f'_{name}']}"


def _check_patterns(tokens: list[str]) -> None:
    for at, token in enumerate(tokens[:-3]):
        if token == "matches" and tokens[at + 2][-1] in "\"'" and tokens[at + 3] == ")":
            try:
                compiled(f'"".matches({tokens[at + 2]})').execute({})
            except (RuntimeError, TypeError):
                raise ConfigurationError(f"in `when`, {tokens[at + 2]} is not a valid regular expression") from None
