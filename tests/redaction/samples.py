"""Model-labelled samples, one to a line. Their secrets are made here, so that the repository holds none.

In a line, ⏎ is a new line, ⇥ a tab, and «kind» a made-up secret. A line that starts with `json ` is a structure,
and one that starts with `$ ` is the `command` of a shell tool.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from random import Random
from string import ascii_letters, ascii_uppercase, digits
from typing import Any, NamedTuple

from ledger._content.redaction import Redactor
from ledger._content.values import snapshot

WORDS = ("walrus", "lantern", "harbour", "pickle", "meadow", "thunder", "velvet", "quartz", "giraffe", "saffron")
ALPHABETS = {
    "hex": "0123456789abcdef",
    "alnum": ascii_letters + digits,
    "upper": ascii_uppercase + digits,
    "base": ascii_letters + digits + "+/",
    "url": ascii_letters + digits + "-_",
    "digits": digits,
}


class Sample(NamedTuple):
    value: Any
    secrets: tuple[str, ...]

    def is_missed(self, stored: Any) -> bool:
        """Any five characters in a row of a secret are left."""
        left = json.dumps(stored, ensure_ascii=False)
        return any(secret[at : at + 5] in left for secret in self.secrets for at in range(len(secret) - 4))


def made_up(kind: str, random: Random) -> str:
    if sized := re.fullmatch(r"([a-z]+)(\d+)", kind):
        return "".join(random.choices(ALPHABETS[sized[1]], k=int(sized[2])))
    first, second, third = random.sample(WORDS, 3)
    return {
        "word": first,
        "simple": f"{first}{random.randrange(10, 99)}",
        "human": f"{first.title()}{random.choice('@#_')}{random.randrange(1990, 2030)}!",
        "signs": f"{first.title()}{random.choice('&;|<(')}{second.title()}{random.randrange(10)}{random.choice('*%^')}",
        "phrase": f"{first} {second} {third}",
        "uuid": "-".join(made_up(f"hex{size}", random) for size in (8, 4, 4, 4, 12)),
    }[kind]


def sample(line: str, random: Random) -> Sample:
    secrets = []

    def fill(found: re.Match[str]) -> str:
        secrets.append(made_up(found[1], random))
        return secrets[-1]

    # ¦ keeps a scanner from matching a provider's prefix in these files.
    text = re.sub(r"«(\w+)»", fill, line).replace("¦", "")
    if text.startswith("json "):
        return Sample(json.loads(text[5:]), tuple(secrets))
    text = text.replace("⏎", "\n").replace("⇥", "\t")
    return Sample({"command": text[2:]} if text.startswith("$ ") else text, tuple(secrets))


def lines(name: str) -> list[str]:
    return (Path(__file__).parent / "sets" / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def samples(name: str, seeds: int = 1) -> list[Sample]:
    return [sample(line, Random(f"{seed} {line}")) for line in lines(name) for seed in range(seeds)]


def stored(value: Any) -> Any:
    return Redactor().value(snapshot(value), set())[0]


def missed(name: str, redact: Callable[[Any], Any] = stored) -> tuple[list[Sample], int]:
    """The samples whose secret is left, and the number tried. Each line is filled in five times."""
    tried = samples(name, seeds=5)
    return [one for one in tried if one.is_missed(redact(one.value))], len(tried)


def mangled(name: str, redact: Callable[[Any], Any] = stored) -> tuple[list[Sample], int]:
    tried = samples(name)
    return [one for one in tried if redact(one.value) != one.value], len(tried)
