"""What two error messages have in common, once their particulars are taken out."""

import re

from projections._display.inert import shortened

_LONGEST = 160
_PREAMBLE = re.compile(
    r"(?:Error: )?(?:Exit code:? -?\d+|the command exited with code|Process exited with code|Wall time|Chunk ID|Output:"
    r"|Original token count|Traceback \(most recent|File \"|Script failed|=== (?:RUN|PAUSE|CONT) |--- (?:PASS|SKIP): )"
)
_TELLING = re.compile(
    r"error\b|exception\b|\bfail|fatal|panic|cannot|not found|denied|no such|undefined", re.IGNORECASE
)
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in {
        r"\x1b\[[0-9;]*m|</?tool_use_error>": "",
        r"\b[a-z][a-z0-9+.-]{1,15}://\S+": "URL",
        r"[\w.+-]{1,64}@[\w-]+\.[\w.-]+": "EMAIL",
        r"(?<![\w.~/-])[\w.~@-]*(?:/[\w.@+-]+){2,}/?|(?<![\w.~/-])[\w.~@-]*/[\w@+-]+\.\w+": "PATH",
        r"(?<![\w.])-?\d[\d.,:/-]*(?<![.,:/-])(?:ms|s|%|[KMG]i?B)?(?![\w-])": "N",
        r"(?<![\w-])(?=[\w-]*\d)[\w-]{3,}": "ID",
        r"\s+": " ",
    }.items()
]


def gist(message: str) -> str:
    """Its one line that says the most, with URLs, addresses, paths, numbers and ids masked."""
    lines = [line for line in map(str.strip, message[:8000].splitlines()) if line and not _PREAMBLE.match(line)]
    line = next(filter(_TELLING.search, lines), lines[0] if lines else message.strip())[: 3 * _LONGEST]
    for pattern, mask in _MASKS:
        line = pattern.sub(mask, line)
    return shortened(line.strip().removeprefix("Error: "), _LONGEST)
