"""One pattern of a rule's `commands`. To allow, it is read to the letter. To ask or deny, it is read for its sense."""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ledger._errors import ConfigurationError
from ledger._policy.shell.options import (
    Arguments,
    Operand,
    Option,
    family,
    leading_options,
    read_arguments,
    unaliased,
    walked,
)
from ledger._policy.shell.programs import SCRIPT_FIRST, SETTING_FIRST, WITHOUT_SUBCOMMANDS
from ledger._policy.shell.script import ANY, NAME, TEXT, UNKNOWN, Command, Words, expands

_STAR = "\x00"
_PIECE = re.compile(r"""([ \t]+)|'([^']*)'|"([^"]*)"|\\(.)|([^'"\\;&|<>()`\n])""", re.DOTALL)
_SUBCOMMAND = re.compile(rf"[a-z][\w:-]*{_STAR}?")
_PHRASE = re.compile(rf"\x02{_STAR}[^{_STAR}\x03]+\x03[^{_STAR}]*[^{_STAR}\x02]{_STAR}\x03")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|\Z)")


class Candidate:
    """A command that is held against many patterns."""

    def __init__(self, command: Command, folders: Sequence[str]) -> None:
        self.lines = {_line(command.words), _line((command.program, *command.words[1:]))}
        self.command = unaliased(command)
        self.folders = folders
        """Those that the text has changed to before it."""

    @cached_property
    def arguments(self) -> Arguments:
        return read_arguments(self.command)


class CommandPattern:
    def __init__(self, text: str) -> None:
        self._words = _words(text)
        self._line = _line(self._words)
        self._command = unaliased(Command(self._words))
        # `*DROP TABLE*` is also meant for one argument that holds both words.
        self._lines = {self._line, _PHRASE.sub(lambda phrase: phrase[0].replace("\x03\x02", " "), self._line)}

    def allows(self, words: Words) -> bool:
        """The words match in order, whatever their expansions turn out to be."""
        return _matches(self._line, _line(words)) and not any(map(self._climbs_out, words))

    def _climbs_out(self, word: str) -> bool:
        """Whether it leaves a folder that the pattern names, as `src/../x` leaves `src/*`."""
        heads = (wanted.partition(_STAR)[0] for wanted in self._words if _STAR in wanted and ".." not in wanted)
        return ".." in word.split("/") and any("/" in head and word.startswith(head) for head in heads)

    def catches(self, candidate: Candidate) -> bool:
        """The command may be the one that is meant."""
        if any(_matches(wanted, line) for wanted in self._lines for line in candidate.lines):
            return True
        command = candidate.command
        if not self._names(command):
            return False
        given = candidate.arguments
        # A pattern for any program is about the file, whichever way it is redirected.
        files = [*command.reads, *(command.writes if self._words[0] == _STAR else ())]
        starts = self._after_subcommands(given.operands, candidate.folders)
        return any(self._has_rest(candidate, start, files) for start in starts)

    def _names(self, command: Command) -> bool:
        wanted = self._command.words[0]
        if "/" in wanted and "/" in command.words[0]:
            return _is_path(wanted, command.words[0], ())
        return any(_matches(self._command.program, name) for name in (command.program, family(command.program)))

    @cached_property
    def _wanted(self) -> Arguments:
        return read_arguments(self._command)

    @cached_property
    def _subcommands(self) -> list[str]:
        """The plain words that follow the program, as in `gh pr merge`. A script counts as one."""
        program = self._command.program
        found: list[str] = []
        for word in self._command.words[1:] if program not in WITHOUT_SUBCOMMANDS and program != _STAR else ():
            script = self._runs_script and not found and not word.startswith(("-", _STAR))
            if not script and not _SUBCOMMAND.fullmatch(word):
                break
            found.append(word)
        return found

    @cached_property
    def _runs_script(self) -> bool:
        return family(self._command.program) in SCRIPT_FIRST

    def _is_word(self, wanted: str, word: str, folders: Sequence[str]) -> bool:
        # A branch is no path: `fix/main` is not `main` in some folder.
        return _may_be(wanted, word) if self._command.words[:2] == ("git", "push") else _is_path(wanted, word, folders)

    def _after_subcommands(self, operands: Sequence[Operand], folders: Sequence[str]) -> set[int]:
        """Each place among the operands at which the subcommands may have ended."""
        places = {0}
        for depth, wanted in enumerate(self._subcommands):
            found = set()
            reach = False
            for at, operand in enumerate(operands):
                reach |= at in places
                known = not UNKNOWN.search(operand.text)
                if reach and (known or not operand.after_option or at + 1 == len(operands)):
                    # An unquoted expansion may also hold the words that follow.
                    if self._is_word(wanted, operand.text, folders):
                        found.add(at + (ANY not in operand.text))
                elif (depth or self._runs_script) and at > min(places) and known and not operand.after_option:
                    # A plain word may be one operand of several, as a branch is, or a script that another runs.
                    found |= {at + 1} if self._is_word(wanted, operand.text, folders) else set()
                reach &= operand.after_option or operand.text == ANY or operand.text.startswith("+")
            if not (places := set(sorted(found)[:8])):
                break
        return places

    def _has_rest(self, candidate: Candidate, start: int, files: list[str]) -> bool:
        given, folders = candidate.arguments, candidate.folders
        operands = [operand.text for operand in given.operands[start:]]
        open_ended = self._words[0] != _STAR and _may_hold_options(candidate.command, given.operands, start)
        if not (open_ended or self._has_options(candidate)) or not self._has_setting(candidate):
            return False
        others = [text for option in given.options for text in (*option.spellings, option.value or "")]
        texts = [*operands, *files, *(text for text in others if UNKNOWN.sub("", text))]
        if self._words[0] == _STAR:
            # Or a pattern for any program would catch every command that has a variable.
            names = re.findall(r"\.?\w[\w-]*", " ".join(self._words).replace("$HOME", ""))
            texts = [text for text in texts if not expands(text) or any(name in text for name in names)]
        elif any(_is_search(wanted.text) for wanted in self._wanted.operands):
            texts += filter(expands, others)
        texts = list(dict.fromkeys(texts))
        return all(
            wanted.text == _STAR
            or any(self._is_word(wanted.text, text, folders) for text in texts)
            or _names_folder(wanted.text, texts, candidate)
            for wanted in self._wanted.operands
            if wanted.at > len(self._subcommands)
        )

    def _has_options(self, candidate: Candidate) -> bool:
        given = candidate.arguments
        if family(self._command.program) == "python" and self._words[1:2] == ("-c",):
            # Those that follow a script or a module are its own.
            given = given._replace(options=tuple(leading_options(candidate.command)))
        return all(_has_option(one, given, candidate.folders) for one in self._wanted.options)

    def _has_setting(self, candidate: Candidate) -> bool:
        """The file in `chmod +x "$F"` cannot be the mode of `chmod 777 *`."""
        wanted, given = self._wanted.operands, candidate.arguments.operands
        if self._command.program not in SETTING_FIRST or len(wanted) < 2:
            return True
        return any(_may_be(wanted[0].text, one.text) for one in given[:1])


def _may_hold_options(command: Command, operands: Sequence[Operand], start: int) -> bool:
    """Whether an expansion stands where options usually do: before the operands, or after the folder of `find`."""
    if start >= len(operands):
        return False
    first, last, words = operands[start], operands[-1], command.words
    if command.program == "find":
        return any(one.text == ANY and not one.after_option for one in operands[1:]) or words[1:] == (ANY,)
    if start and first.at > operands[start - 1].at + 1 and (first is last or first.text != ANY):
        return False  # In `git branch -d $B` the options are past, and this is what they are for.
    return (first.text == ANY or (first.text == TEXT and first is not last)) and "--" not in words[: first.at]


def _is_search(wanted: str) -> bool:
    """`*DROP*` looks into any argument, also an option's value that is known only when it runs."""
    return len(wanted) > 2 and wanted[0] == wanted[-1] == _STAR


def _names_folder(wanted: str, texts: list[str], candidate: Candidate) -> bool:
    """`secrets/*` is also meant for the folder as a whole. But to `kubectl get`, a bare `secrets` is no path."""
    folder = wanted.rstrip(_STAR)
    if folder == wanted or not folder.endswith("/") or folder.endswith(f"{_STAR}/"):
        return False
    entered = set(walked(candidate.command, candidate.arguments))
    paths = (text for text in texts if text in entered or ("/" in text and not UNKNOWN.search(text)))
    return any(_is_path(folder, path, candidate.folders) for path in paths)


def _has_option(wanted: Option, given: Arguments, folders: Sequence[str]) -> bool:
    for option in given.options:
        if any(_may_be(wanted.name, spelling) for spelling in option.spellings):
            # We cannot tell that an option unknown to us takes the next word, so any operand may be its value.
            values = [operand.text for operand in given.operands] if option.value is None else [option.value]
            if wanted.value in (None, _STAR) or any(_is_path(wanted.value or "", text, folders) for text in values):
                return True
    return False


def _is_path(wanted: str, word: str, folders: Sequence[str]) -> bool:
    """Whether the word may be the wanted one, as it stands or as another way to the same file."""
    if _may_be(wanted, word):
        return True
    if not wanted or not word:
        return False
    wanted, paths = _normal(wanted), [_normal(word.removeprefix("@"))]
    if "/" in wanted and not wanted.startswith(f"/{_STAR}"):
        paths += [_normal(posixpath.join(folder, word)) for folder in folders if not word.startswith("~")]
    if any(_may_be(wanted, path) for path in paths):
        return True
    if wanted.startswith("/") or wanted in (".", ".."):
        return False
    # A relative path is meant in any folder, since we do not know where the writer stood.
    ends = ("/".join(path.split("/")[-wanted.count("/") - 1 :]) for path in paths)
    return any(_matches(f"{_STAR}/{wanted}", path) for path in paths) or any(
        UNKNOWN.sub("", end).strip("/") and _may_be(wanted, end) for end in ends
    )


def _normal(path: str) -> str:
    path = _HOME.sub(lambda _: os.path.expanduser("~"), path)
    return posixpath.normpath(re.sub("^/+", "/", path))


def _may_be(wanted: str, word: str) -> bool:
    """Whether the word may expand to something that the pattern's word matches."""
    if not UNKNOWN.search(word):
        return _matches(wanted, word)
    if not expands(word) and not _glob_reaches(wanted, word):
        return False
    stretches = UNKNOWN.sub(_STAR, word)
    if _STAR not in wanted:
        return _matches(stretches, wanted)
    # Both have a star, so all between the ends can hide in it.
    one, other = wanted.split(_STAR), stretches.split(_STAR)
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))


def _glob_reaches(wanted: str, glob: str) -> bool:
    """A wildcard crosses no slash, and matches no leading dot."""
    head, *rest = wanted.split(_STAR)
    names, parts = head.split("/"), glob.split("/")
    if len(parts) < len(names) or (not rest and len(parts) > len(names)):
        return False
    if any(name.startswith(".") and part.startswith(NAME) for name, part in zip(names, parts, strict=False)):
        return False
    if not all(_matches(part.replace(NAME, _STAR), name) for name, part in zip(names[:-1], parts, strict=False)):
        return False
    # `*.md` could name `a.env.md`, but it is not what `*.env*` is meant for.
    return glob.endswith(NAME) or all(stretch in glob for stretch in rest[:-1])


def _matches(pattern: str, text: str) -> bool:
    first, *rest = pattern.split(_STAR)
    if not rest:
        return text == pattern
    at, end = len(first), len(text) - len(rest[-1])
    if at > end or not text.startswith(first) or not text.endswith(rest[-1]):
        return False
    for stretch in rest[:-1]:
        if (at := text.find(stretch, at, end)) < 0:
            return False
        at += len(stretch)
    return True


def _line(words: Iterable[str]) -> str:
    """Words between marks that no shell text may hold. A lone star has none, so it can stand for no word at all."""
    return "".join(word if word == _STAR else f"\x02{word}\x03" for word in words)


def _words(text: str) -> Words:
    words: list[str] = []
    at, fresh = 0, True
    while at < len(text):
        found = _PIECE.match(text, at)
        if not found or re.search(r"[\x00-\x03]", found[0]):
            raise ConfigurationError(
                f"the pattern {text!r} is not one command: {text[at]!r} is unquoted or unclosed; "
                "list each command of a chain by itself"
            )
        if not found[1]:
            words += [""] if fresh else []
            # A mark would match an expansion, so it becomes a character that no command holds.
            words[-1] += _STAR if found[5] == "*" else UNKNOWN.sub("\x7f", found[found.lastindex or 0])
        at, fresh = found.end(), bool(found[1])
    if not words:
        raise ConfigurationError("a pattern in commands is blank")
    return tuple(words)
