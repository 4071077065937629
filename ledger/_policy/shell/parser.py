"""Finding every command in shell text.

tree-sitter's grammar is made for editors, and differs from bash at the edges: it joins lines that bash keeps apart,
and overlooks some substitutions. So it only proposes a structure. Every byte between its nodes is checked, every
word is read again, and what is not known to mean the same to bash is refused.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise

from tree_sitter import Node

from ledger._bash import BoundedParser
from ledger._policy.shell.draft import Draft, Written
from ledger._policy.shell.heredocs import QUOTE, Heredoc, lift
from ledger._policy.shell.script import ANY, NAME, Script, Unreadable, require

_LONGEST = 256 * 1024
_MOST_ROUNDS = 400
_MOST_READ = 8 * 1024 * 1024
_CONTROL = re.compile(rf"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff{QUOTE}]")
# A continued line with no space on either side joins two words, or two halves of an operator.
# The branches exclude each other, so these need no possessive repeat, which Python mismatches before 3.11.5.
_SPACE = re.compile(rb"(?:[ \t]|(?<!\S)\\\n|(?<=\S)\\\n(?=\s))*")
_BLANK = re.compile(rb"(?:[ \t\n]|(?<!\S)\\\n|(?<=\S)\\\n(?=\s))*")
# Just before a redirect, these belong to it: {x}>f sets x.
_STRAY_DESCRIPTOR = re.compile(rb"(?:(?<!\$)\{[^\s{]+\}|[\s&]\d+)(?:\\\n)*\Z")
_REDIRECT = re.compile(rb"(?:\d{0,9}(<<<|[<>]&-(?![^\s;&|)])|>[>|&]?|<&?)|(&>>?))[ \t]*")
_BETWEEN_WORDS = (b"", b" ", b"\t", b"\n", b";", b"&", b"|", b"(", b"`")
_MOST_REDIRECTS = 32
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_SEQUENCES = (
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group", "c_style_for_statement"),
    *("for_statement", "function_definition", "variable_assignments", "case_statement", "case_item"),
)
_COMMANDS = ("command", "declaration_command", "unset_command", "test_command")
_REDIRECTS = ("file_redirect", "herestring_redirect")
_STATEMENTS = (*_SEQUENCES, *_COMMANDS, "variable_assignment")
# What was assigned before one of these may not have been, for what follows.
_BRANCHES = ("||", "|", "|&", "&", "elif_clause", "else_clause")


def parse_shell(text: str) -> Script:
    """Raises `Unreadable` unless every command in the text is known."""
    require(len(text) <= _LONGEST and not _CONTROL.search(text))
    if isinstance(script := _script_or_why_not(text), str):
        raise Unreadable(script)
    return script


@lru_cache(maxsize=64)
def _script_or_why_not(text: str) -> Script | str:
    """Each rule asks again, and a refusal can cost more than an answer."""
    draft, parser = Draft(), BoundedParser(rounds=_MOST_ROUNDS, read_bytes=_MOST_READ)
    try:
        source, heredocs = lift(text.encode(), partial(_parse, parser, with_errors=True))
        reader = _Reader(parser, source, heredocs, draft)
        reader.sequence(_parse(parser, source).children, 0, len(source))
        require(not heredocs and not reader.awaited)
        return draft.finish()
    except (RecursionError, UnicodeDecodeError):
        return str(Unreadable())
    except Unreadable as trouble:
        return str(trouble)


def _parse(parser: BoundedParser, source: bytes, *, with_errors: bool = False) -> Node:
    if (root := parser.parse(source, with_errors=with_errors)) is None:
        raise Unreadable
    return root


class _Reader:
    def __init__(self, parser: BoundedParser, source: bytes, heredocs: dict[int, Heredoc], draft: Draft) -> None:
        self.parser, self.source, self.heredocs, self.draft = parser, source, heredocs, draft
        self.awaited: set[int] = set()
        """The newlines after which here-documents stood."""
        self.within: dict[int, list[Written]] = {}
        """By a statement's node, the commands that a redirect after it applies to."""

    def text(self, node: Node) -> bytes:
        return self.source[node.start_byte : node.end_byte]

    def blank(self, start: int, end: int) -> bytes:
        require(_BLANK.fullmatch(self.source, start, end))
        self.awaited = {at for at in self.awaited if not start <= at < end}
        return self.source[start:end].replace(b"\\\n", b"")

    def sequence(self, nodes: Sequence[Node], start: int, end: int) -> None:
        previous = None
        assigned = before_previous = self.draft.assigned
        for node in nodes:
            gap = self.blank(start, node.start_byte)
            if node.type == "comment":
                require(gap or node.start_byte == 0 or self.source[node.start_byte - 1] in b";&|")
                require(self.source[node.end_byte : node.end_byte + 1] in b"\n" and b"\n" not in self.text(node))
                require(not self.awaited or not self.text(node).endswith(b"\\"))
            elif node.type in _REDIRECTS:
                require(b"\n" not in gap)
            elif previous and previous.type in _STATEMENTS and node.type in _STATEMENTS:
                require(b"\n" in gap or node.type in ("case_item", "variable_assignment"))
            elif previous and not previous.is_named and previous.type[-1] not in ";&|()`":
                require(gap or not node.is_named)  # `!a` and `{a` are words.
            if node.type in _BRANCHES:
                self.draft.assigned = before_previous if node.type == "&" else assigned
            before_previous = self.draft.assigned
            if node.type in _REDIRECTS:
                self.redirect_statement(node, nodes[0])
            else:
                self.node(node)
            previous, start = node, node.end_byte
        self.blank(start, end)

    def node(self, node: Node) -> None:
        kind = node.type
        if kind in _SEQUENCES:
            first, assigned = len(self.draft.commands), self.draft.assigned
            self.compound(node)
            self.within[node.id] = self.draft.commands[first:]
            if not _runs_on(node):
                self.draft.assigned = assigned
        elif kind in _COMMANDS:
            self.within[node.id] = [self.command(node)]
        elif kind == "variable_assignment":
            self.assignment(node, lasting=True)
        elif not node.is_named:
            require(self.text(node) == kind.encode())
        elif kind != "comment":
            self.word([node])

    def compound(self, node: Node) -> None:
        kind, children, start = node.type, node.children, node.start_byte
        if kind == "function_definition":
            self.draft.assigns = True
            self.draft.functions.update(self.text(name).decode() for name in node.children_by_field_name("name"))
        if kind == "c_style_for_statement" or (kind == "compound_statement" and children[0].type == "(("):
            opening, closing = (next(one for one in children if one.type == mark) for mark in ("((", "))"))
            self.word(children[children.index(opening) : children.index(closing) + 1], arithmetic=True)
            children, start = children[children.index(closing) + 1 :], closing.end_byte
        elif kind == "for_statement":
            values = [self.word([value], look_only=True) for value in node.children_by_field_name("value")]
            self.draft.loop(self.text(children[1]).decode(), values or ['"$@"'])
        else:
            require(kind != "compound_statement" or re.match(rb"\{\s", self.text(node)))
            require(kind != "subshell" or not self.text(node).startswith(b"(("))
        self.sequence(children, start, node.end_byte)
        for left, pipe, right in zip(children, children[1:], children[2:], strict=False):
            if pipe.type in ("|", "|&") and (reader := _part(right, 0)).type == "command":
                writer = _part(left, -1)
                simple = pipe.type == "|" and writer.type == "command"
                self.within[reader.id][0].fed_by = self.within[writer.id][0].words if simple else [ANY]

    def groups(self, nodes: Sequence[Node]) -> list[list[Node]]:
        """The nodes of each word. The grammar splits some words, and joins some lines."""
        groups = [[nodes[0]]]
        for before, node in pairwise(nodes):
            require(_SPACE.fullmatch(self.source, before.end_byte, node.start_byte))
            if self.source[before.end_byte : node.start_byte].replace(b"\\\n", b"") or node.type in _REDIRECTS:
                groups.append([])
            groups[-1].append(node)
        return groups

    def command(self, node: Node) -> Written:
        command = Written(self.draft.assigned)
        testing = self.text(node).startswith(b"[[") and node.type == "test_command"
        for group in self.groups(list(_operands(node))):
            first, alone = group[0], len(group) == 1
            if first.type in _REDIRECTS:
                require(alone)
                command.words += self.redirect(first, [command])
            elif first.type == "variable_assignment" and (not command.words or node.type == "declaration_command"):
                require(alone)
                word = self.assignment(first, lasting=bool(command.words))
                command.words += [word] if command.words else []
            elif first.type == "subshell" and alone and command.words == ["time"]:
                self.node(first)
            elif testing and (operator := _test_syntax(self.source[first.start_byte : group[-1].end_byte], group)):
                command.words.append(operator)
            else:
                command.words.append(self.word(group))
        self.draft.commands.append(command)
        return command

    def assignment(self, node: Node, *, lasting: bool) -> str:
        """The word, in which an array's value is a mark."""
        found = re.match(rb"([A-Za-z_]\w*)(\[[\w$]+\])?(\+?)=", self.text(node))
        if not found:
            raise Unreadable
        array = node.children[-1]
        if array.type == "array":
            require(array.start_byte == node.start_byte + found.end())
            self.sequence(array.children, array.start_byte, array.end_byte)
        word = found[0].decode() + ANY if array.type == "array" else self.word([node])
        # A subscript is arithmetic, and so is the `[i]=x` within an array.
        self.draft.evaluates |= bool(found[2]) or (array.type == "array" and b"]=" in self.text(array))
        self.draft.assign(found[1].decode(), ANY if found[2] or found[3] else word.partition("=")[2], lasting=lasting)
        return word

    def word(self, nodes: Sequence[Node], *, arithmetic: bool = False, look_only: bool = False) -> str:
        """Its text, still in quotes, with a mark for each substitution."""
        text, at = b"", nodes[0].start_byte
        for inner in _substitutions(nodes):
            # Within double quotes the grammar counts leading space as part of the substitution.
            start = inner.end_byte - len(self.text(inner).lstrip())
            text += self.source[at:start]
            require(not text.endswith((b"\\", b"$")))
            text += (ANY if inner.type == "command_substitution" else f"/dev/fd/{NAME}").encode()
            if not look_only:
                self.substitution(inner, start)
            at = inner.end_byte
        text += self.source[at : nodes[-1].end_byte]
        require(not text.startswith(b"#"))
        return self.draft.notice((b"$" + text.replace(b";", b",") if arithmetic else text).decode())

    def substitution(self, node: Node, start: int) -> None:
        text = self.source[start : node.end_byte]
        require(text.startswith((b"$(", b"<(", b">(", b"`")) and not text.startswith(b"$(("))
        require(QUOTE.encode() not in text)
        if text.startswith(b"`"):
            # Bash finds the closing backtick first, and unescapes what lies between before it parses that.
            require(not re.search(rb"[`\\#]|<_", text[1:-1]))
        outer, assigned, self.awaited = self.awaited, self.draft.assigned, set()
        self.sequence(node.children[1:-1], node.children[0].end_byte, node.end_byte - 1)
        require(not self.awaited)
        self.awaited, self.draft.assigned = outer, assigned

    def redirect_statement(self, node: Node, body: Node) -> None:
        # The grammar hangs a redirect on a whole list or pipeline, where bash gives it to the last part.
        body = _part(body, -1)
        commands = self.within.get(body.id)
        if not commands:
            commands = [Written(self.draft.assigned)]
            self.draft.commands += commands
        if later := self.redirect(node, commands):
            require(body.type == "command" and commands[0].words)
            commands[0].words += later

    def redirect(self, node: Node, commands: list[Written]) -> list[str]:
        """Returns the command's later arguments, which the grammar also hangs here."""
        require(not _STRAY_DESCRIPTOR.search(self.source, max(0, node.start_byte - 256), node.start_byte))
        head = _REDIRECT.match(self.source, node.start_byte)
        if not head:
            raise Unreadable
        # Digits are a descriptor only as a word of their own, which those of `$2>f` are not.
        require(not head[0][:1].isdigit() or self.source[node.start_byte - 1 : node.start_byte] in _BETWEEN_WORDS)
        operator = (head[1] or head[2]).decode()
        operands = [child for child in node.children if child.start_byte >= head.end()]
        require(operands[0].start_byte == head.end() if operands else operator.endswith("-"))
        words = [self.word(group) for group in self.groups(operands)] if operands else []
        if operator.endswith("-"):
            return words
        target = words[0]
        require(not (operator.endswith("&") and re.match("-.", target)))  # Bash ends the word after that dash.
        if heredoc := self.heredocs.pop(head.start(1), None):
            operator, target = "<<<", self.heredoc(heredoc)
        for command in commands:
            command.redirects += 1
            require(command.redirects <= _MOST_REDIRECTS)
            if operator == "<<<":
                command.inputs.append(target)
            elif not (operator.endswith("&") and re.fullmatch(r"[0-9]+|-", target)):
                (command.reads if operator.startswith("<") else command.writes).append(target)
        return words[1:]

    def heredoc(self, heredoc: Heredoc) -> str:
        """Its body, as a word."""
        self.awaited.add(heredoc.line_end)
        if not heredoc.expands or not re.search(rb"[$`\\]", heredoc.body):
            return self.draft.notice("'" + heredoc.body.decode().replace("'", "'\\''") + "'")
        reader = _Reader(self.parser, heredoc.as_word(), {}, self.draft)
        string = _parse(self.parser, reader.source).named_descendant_for_byte_range(0, len(reader.source))
        if not string or string.type != "string":
            raise Unreadable
        word = reader.word([string])
        require(word.count('"') == 2)
        return word.replace(QUOTE, '\\"')


def _part(statement: Node, side: int) -> Node:
    """The first (0) or last (-1) part of a list or pipeline."""
    while statement.type in ("list", "pipeline", "negated_command", "redirected_statement"):
        statement = statement.children[0 if statement.type == "redirected_statement" else side]
    return statement


def _substitutions(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from [node] if node.type in _SUBSTITUTIONS else _substitutions(node.children)


def _operands(node: Node) -> Iterator[Node]:
    for child in node.children:
        nested = child.type.endswith(("ary_expression", "parenthesized_expression"))
        yield from _operands(child) if nested else [child]


def _test_syntax(text: bytes, group: list[Node]) -> str | None:
    """An operator or a regular expression of `[[ ]]`, quoted as a word."""
    if text in (b"&&", b"||", b"<", b">", b"(", b")") or (
        group[0].type == "regex" and re.fullmatch(rb"(?:[\w.*+?^|(){},:/=@%\[\]-]|\\[^\s'])+\$?", text)
    ):
        return f"'{text.decode()}'"
    return None


def _runs_on(node: Node) -> bool:
    """Whether all of it has run, in this shell, when what follows it runs."""
    if node.type == "list":
        following = node.next_sibling
        return node.children[1].type == "&&" and following is not None and following.type == "&&"
    return node.type == "variable_assignments"
