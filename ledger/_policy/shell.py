"""Finding every command in shell text.

tree-sitter's grammar is made for editors, and differs from bash at the edges: it joins lines that bash keeps apart,
and overlooks some substitutions. So it only proposes a structure. Every byte between its nodes is checked, every
word is read again, and what is not known to mean the same to bash is refused.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from ledger._policy.shell_words import ANY, unquote, unquote_double, unreadable

Words = tuple[str, ...]

_BASH = Language(tree_sitter_bash.language())
_LONGEST = 256 * 1024
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
# A continued line with no space on either side joins two words, or two halves of an operator.
# The branches exclude each other, so these need no possessive repeat, which Python mismatches before 3.11.5.
_SPACE = re.compile(rb"(?:[ \t]|(?<=\s)\\\n|(?<!\s)\\\n(?=\s))*")
_BLANK = re.compile(rb"(?:[ \t\n]|(?<=\s)\\\n|(?<!\s)\\\n(?=\s))*")
# Just before a redirect, these belong to it: {x}>f sets x.
_STRAY_DESCRIPTOR = re.compile(rb"(?:(?<!\$)\{[^\s{]+\}|\s\d+)\Z")
_DESCRIPTOR = re.compile(rb"\d*[<>]&[ \t]*(?:\d+|-)")
_DELIMITER = re.compile(rb"""(\w+)|'([\w -]+)'|"([\w -]+)"|\\(\w+)""")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_SEQUENCES = (
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group"),
    *("for_statement", "function_definition", "variable_assignments", "case_statement", "case_item"),
)
_COMMANDS = ("command", "declaration_command", "unset_command")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_STATEMENTS = (*_SEQUENCES, *_COMMANDS, "test_command", "variable_assignment")
_SETTERS = (
    *("export", "declare", "typeset", "local", "readonly", "unset"),
    *("read", "mapfile", "readarray", "getopts", "let"),
)
_KEYWORDS = ("if", "then", "elif", "else", "fi", "do", "done", "while", "until", "for", "case", "esac", "{", "}", "!")


class Script(NamedTuple):
    commands: tuple[Words, ...]
    plain: bool
    """It redirects to or from no file, sets no variable and defines no function."""


@lru_cache(maxsize=64)
def parse_shell(text: str) -> Script:
    """Raises `CannotTell` unless every command in the text is known."""
    if len(text) > _LONGEST or _CONTROL.search(text):
        raise unreadable()
    reader = _Reader(text.encode())
    root = Parser(_BASH).parse(reader.source).root_node
    if root.has_error:
        raise unreadable()
    try:
        reader.sequence(root.children, 0, len(reader.source))
    except (RecursionError, UnicodeDecodeError):
        raise unreadable() from None
    return Script(tuple(reader.commands), reader.plain)


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.commands: list[Words] = []
        self.plain = True

    def text(self, node: Node) -> bytes:
        return self.source[node.start_byte : node.end_byte]

    def sequence(self, nodes: Sequence[Node], start: int, end: int) -> None:
        previous = None
        for node in nodes:
            gap = self.source[start : node.start_byte]
            adjoining = previous is not None and previous.type in _STATEMENTS
            if node.type == "heredoc_redirect" and re.fullmatch(rb" +- +", gap) and _ends_in_command(previous):
                # The grammar loses the dash of `python - <<END`.
                self.commands[-1], gap = (*self.commands[-1], "-"), b" "
            _require(_BLANK.fullmatch(gap))
            gap = gap.replace(b"\\\n", b"")
            if node.type == "comment":
                _require(gap or node.start_byte == 0 or self.source[node.start_byte - 1] in b";&|")
                _require(self.source[node.end_byte : node.end_byte + 1] in b"\n" and b"\n" not in self.text(node))
            elif node.type in _REDIRECTS:
                _require(b"\n" not in gap)
            elif adjoining and node.type in _STATEMENTS and node.type != "variable_assignment":
                _require(b"\n" in gap or node.type == "case_item")
            elif previous and not previous.is_named and previous.type[-1] not in ";&|()`":
                _require(gap or not node.is_named)  # `!a` and `{a` are words.
            self.node(node)
            previous, start = node, node.end_byte
        _require(_BLANK.fullmatch(self.source, start, end))

    def node(self, node: Node) -> None:
        kind = node.type
        if kind in _SEQUENCES:
            self.plain &= kind not in ("for_statement", "function_definition")
            _require(kind != "compound_statement" or re.match(rb"\{\s", self.text(node)))
            _require(kind != "subshell" or not self.text(node).startswith(b"(("))
            self.sequence(node.children, node.start_byte, node.end_byte)
        elif kind in _COMMANDS:
            self.command(node.children)
        elif kind == "test_command":
            self.test(node)
        elif kind == "variable_assignment":
            self.plain = False
            _require(re.match(rb"[A-Za-z_]\w*\+?=", self.text(node)))
            self.word([node])
        elif kind in _REDIRECTS:
            _require(not _STRAY_DESCRIPTOR.search(self.source, max(0, node.start_byte - 256), node.start_byte))
            self.heredoc(node) if kind == "heredoc_redirect" else self.redirect(node)
        elif not node.is_named:
            _require(self.text(node) == kind.encode())
        elif kind != "comment":
            self.word([node])

    def command(self, nodes: Sequence[Node]) -> None:
        groups = [[nodes[0]]]
        for before, node in pairwise(nodes):
            gap = self.source[before.end_byte : node.start_byte]
            _require(_SPACE.fullmatch(gap))
            if gap.replace(b"\\\n", b"") or node.type in _REDIRECTS:
                groups.append([])
            groups[-1].append(node)
        words: list[str] = []
        for group in groups:
            if group[0].type in _REDIRECTS or (group[0].type == "variable_assignment" and not words):
                _require(len(group) == 1)
                self.node(group[0])
            else:
                words.append(self.word(group))
        if words:
            _require(words[0] not in _KEYWORDS and not re.match(r"\w+(\[.*)?\+?=", words[0]))
            if words[0] in _SETTERS or _names_variable(words):
                self.plain = False
                # Bash evaluates the subscript in a variable's name, quoted or not, and that can run commands.
                _require(words[0] != "let" and not any(re.match(r"(?:-v)?\w+\[", word) for word in words))
            self.commands.append(tuple(words))

    def test(self, node: Node) -> None:
        # In [[ ]], -eq and its like evaluate their operands as arithmetic, and so does -v with a subscript.
        _require(not re.search(rb"(?s)\A\[\[.*\s-(?:eq|ne|lt|le|gt|ge)\s|\s-v\s", self.text(node)))
        self.command(list(_operands(node)))

    def word(self, nodes: Sequence[Node]) -> str:
        text, at = b"", nodes[0].start_byte
        for inner in _substitutions(nodes):
            # Within double quotes the grammar counts leading space as part of the substitution.
            start = inner.end_byte - len(self.text(inner).lstrip())
            text += self.source[at:start] + ANY.encode()
            _require(self.source[start : start + 2] in (b"$(", b"<(", b">(") or self.source[start] == ord("`"))
            self.substitution(inner, start)
            at = inner.end_byte
        text += self.source[at : nodes[-1].end_byte]
        _require(not text.startswith(b"#") and not re.search(rb"[\\$]\x01", text))
        return unquote(text.decode())

    def substitution(self, node: Node, start: int) -> None:
        text = self.source[start : node.end_byte]
        if text.startswith(b"`"):
            # Bash finds the closing backtick first, and unescapes what lies between before it parses that.
            _require(not re.search(rb"[`\\#]|<<", text[1:-1]))
        _require(not text.startswith(b"$(("))
        self.sequence(node.children[1:-1], node.children[0].end_byte, node.end_byte - 1)

    def redirect(self, node: Node) -> None:
        if _DESCRIPTOR.fullmatch(self.text(node)):
            return
        self.plain &= node.type == "herestring_redirect"
        head = re.match(rb"\d*(?:<<<|&>>?|>[>|&]?|<&?)[ \t]*", self.text(node))
        start = node.start_byte + head.end() if head else node.end_byte
        # The grammar also hangs the command's later arguments here. With a space between, they are not one word.
        operands = [child for child in node.children if child.start_byte >= start]
        _require(operands and operands[0].start_byte == start)
        self.word(operands)

    def heredoc(self, node: Node) -> None:
        head, _, rest = self.text(node).partition(b"\n")
        line = [child for child in node.children if child.type not in ("heredoc_body", "heredoc_end")]
        at = next(index for index, child in enumerate(line) if child.type == "heredoc_start")
        found = _DELIMITER.fullmatch(self.text(line[at]))
        if not found or head.count(b"<<") > 1 or head.endswith((b"\\", b"|", b"&")):
            raise unreadable()
        _require(all(child.type in (*_STATEMENTS, *_REDIRECTS) or not child.is_named for child in line[at + 1 :]))
        _require(line[-1].end_byte <= node.start_byte + len(head))
        self.sequence(line[at + 1 :], line[at].end_byte, node.start_byte + len(head))
        _require(re.match(rb"\d*<<-?[ \t]*" + re.escape(found[0]), head))
        delimiter = found[found.lastindex or 0]
        *body, last = (row.lstrip(b"\t") if line[at - 1].type == "<<-" else row for row in rest.split(b"\n"))
        _require(last == delimiter and self.source[node.end_byte : node.end_byte + 1] in b"\n")
        _require(not any(row.startswith(delimiter) for row in body))
        if found[1]:
            _require(not any(row.endswith(b"\\") for row in body))
            unquote_double(b"\n".join(body).decode())


def _substitutions(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from [node] if node.type in _SUBSTITUTIONS else _substitutions(node.children)


def _ends_in_command(node: Node | None) -> bool:
    while node and node.type in ("list", "pipeline"):
        node = node.children[-1]
    return node is not None and node.type == "command" and node.children[-1].type not in _REDIRECTS


def _operands(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield from _operands(child) if child.type.endswith("ary_expression") else [child]


def _names_variable(words: Sequence[str]) -> bool:
    """Whether this is, or may expand to, a builtin with an option that takes the name of a variable."""
    if words[0] in ("test", "["):
        return any(word == "-v" or ANY in word for word in words)
    option = {"printf": "v", "wait": "p"}.get(words[0])
    return bool(option and len(words) > 1 and re.match(rf"-?{ANY}|-\w*{option}", words[1]))


def _require(fact: object) -> None:
    if not fact:
        raise unreadable()
