"""How the commands of shell text are joined, which the shell reader does not keep."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from ledger._bash import BoundedParser
from ledger._policy.shell.heredocs import lift
from ledger._policy.shell.parser import parse_shell
from ledger._policy.shell.programs import SHELLS
from ledger._policy.shell.script import UNKNOWN, Command, Unreadable, require

_MOST_STAGES = 200
_DEEPEST = 8
_JOINS = ("&&", "||", ";", "&", "|", "|&")
_FLAT = ("program", "list", "pipeline", "redirected_statement")
_SIMPLE = ("command", "declaration_command", "unset_command", "test_command", "variable_assignment")


class Stage(NamedTuple):
    """One part of a pipeline. A loop, a condition or a negation has neither a command nor steps."""

    text: str
    command: Command | None = None
    steps: "tuple[Step, ...]" = ()
    """Those of a group, or of the script that a shell is given."""
    redirects: str = ""


class Step(NamedTuple):
    """A pipeline."""

    after: str
    """`&&`, `||` or `;`."""
    stages: tuple[Stage, ...]
    detached: bool = False


def steps_of(text: str, depth: int = 0) -> tuple[Step, ...]:
    """Raises `Unreadable` as the shell reader does."""
    parse_shell(text)
    parser = BoundedParser(rounds=400, read_bytes=8 * 1024 * 1024)

    def parse(source: bytes) -> Node:
        if (root := parser.parse(source, with_errors=True)) is None:
            raise Unreadable
        return root

    source, _ = lift(text.encode(), parse)
    return _steps(source, [parse(source)], depth)


def _flat(nodes: Sequence[Node]) -> Iterator[Node]:
    """In the order of the text, since the grammar nests lists, pipes and redirects otherwise than bash does."""
    waiting = list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        if node.type in _FLAT:
            waiting += reversed(node.children)
        elif node.type != "comment":
            yield node


def _steps(source: bytes, nodes: Sequence[Node], depth: int) -> tuple[Step, ...]:
    require(depth <= _DEEPEST)
    parts: list[tuple[str, list[Node]]] = []
    join = ";"
    for node in _flat(nodes):
        if node.type in _JOINS:
            join = node.type
        elif node.type.endswith("_redirect") and parts and join == "":
            parts[-1][1].append(node)
        else:
            parts.append((join or ";", [node]))
            join = ""
    require(len(parts) <= _MOST_STAGES)
    steps: list[Step] = []
    for (before, part), following in zip(parts, [*(one for one, _ in parts[1:]), join], strict=False):
        stage = _stage(source, part, depth)
        if before in ("|", "|&"):
            steps[-1] = steps[-1]._replace(stages=(*steps[-1].stages, stage))
        else:
            steps.append(Step(";" if before == "&" else before, (stage,)))
        steps[-1] = steps[-1]._replace(detached=following == "&")
    return tuple(steps)


def _stage(source: bytes, part: list[Node], depth: int) -> Stage:
    body = part[0]
    text, redirects = (source[start : part[-1].end_byte].decode() for start in (body.start_byte, body.end_byte))
    if body.type in ("subshell", "compound_statement") and body.children[0].type != "((":
        return Stage(text, None, _steps(source, body.children[1:-1], depth + 1), redirects)
    if body.type not in _SIMPLE:
        return Stage(text)
    commands = parse_shell(text).commands
    command = commands[-1] if commands and body.type != "variable_assignment" else Command(("true",))
    words = command.words
    if command.program in SHELLS and len(words) == 3 and words[1] in ("-c", "-lc") and not UNKNOWN.search(words[2]):
        return Stage(text, None, steps_of(words[2], depth + 1), redirects)
    if body.type == "variable_assignment" and commands:
        return Stage(text)  # It has the exit code of its substitution.
    return Stage(text, command, (), redirects)
