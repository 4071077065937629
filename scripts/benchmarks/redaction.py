"""What redaction costs, and how often it is wrong."""

import sysconfig
import time
import timeit
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

import orjson

from ledger._content.redaction import Redactor
from ledger._content.values import snapshot
from tests.redaction import samples

MIB = 2**20
REDACTOR = Redactor()
SENTENCE = "Move the meeting with the design team to Thursday, and tell everyone who was invited. "


def least(work: Callable[[], object], number: int = 1) -> float:
    """The seconds of processor time that the work takes, at best."""
    return min(timeit.repeat(work, timer=time.process_time, number=number, repeat=7)) / number


def filled(parts: Iterable[str], size: int) -> str:
    taken, length = [], 0
    for part in parts:
        taken.append(part)
        if (length := length + len(part)) >= size:
            break
    return "".join(taken)[:size]


def sources(folder: str) -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path(folder)).rglob("*.py")):
        if folder == "purelib" or not {"site-packages", "test"} & set(path.parts):
            yield path.read_text(encoding="utf-8", errors="replace")


def log_lines() -> Iterator[str]:
    """A web service's. One line in a hundred has a secret."""
    random = Random(1)
    for number in count():
        path = random.choice(("/orders", "/auth/refresh", "/search?q=keyboard", "/users/me", "/health", "/cart"))
        secret = f" token={samples.made_up('alnum32', random)}" if number % 100 == 0 else ""
        yield (
            f"2026-01-05T10:{number % 60:02}:07Z INFO GET https://shop.example.test{path} status=200 "
            f"ms={random.randrange(900)} request={samples.made_up('uuid', random)}{secret}\n"
        )


def records(size: int) -> list[dict[str, object]]:
    """What an issue tracker's API might return."""
    random = Random(1)
    made = [
        {
            "id": samples.made_up("uuid", random),
            "key": f"SHOP-{number}",
            "title": " ".join(random.sample(SENTENCE.split(), 6)),
            "url": f"https://issues.example.test/{number}",
            "author": {"name": random.choice(samples.WORDS), "id": random.randrange(10**6)},
            "labels": random.sample(samples.WORDS, 2),
            "open": True,
        }
        for number in range(size // 200)
    ]
    return made[: len(made) * size // len(orjson.dumps(made))]


def speeds(size: int) -> dict[str, float]:
    values = {
        "prose": filled(cycle(topics.values()), size),
        "code": filled(sources("stdlib"), size),
        "logs": filled(log_lines(), size),
        "JSON in a text": orjson.dumps(records(size)).decode(),
        "JSON as a structure": records(size),
    }
    if size == MIB:
        values["nothing but secrets"] = filled(
            (f"{one.value}\n" for one in cycle(samples.samples("tuned-secrets", seeds=5))), size
        )
    frozen = {name: snapshot(value) for name, value in values.items()}
    return {
        name: least(lambda one=one: REDACTOR.value(one, set())) * 1e3 * MIB / len(one.json)
        for name, one in frozen.items()
    }


def changed_lines(folder: str) -> str:
    lines = changed = 0
    for source in sources(folder):
        kept = set(REDACTOR.text(source).splitlines())
        lines += len(source.splitlines())
        changed += sum(line not in kept for line in source.splitlines())
    return f"{changed} of {lines:,} lines changed"


if __name__ == "__main__":
    small = snapshot({"text": (SENTENCE * 4)[:288] + "."})
    command = snapshot({"command": "curl -u bob:made-up-1 https://example.test | jq .name"})
    print(f"a 300-byte input: {least(lambda: REDACTOR.value(small, set()), 20_000) * 1e6:.1f} µs")
    print(f"a short text: {least(partial(REDACTOR.text, SENTENCE), 20_000) * 1e6:.1f} µs")
    print(f"a command with a secret: {least(lambda: REDACTOR.value(command, set()), 500) * 1e6:.0f} µs")
    for mebibytes in (1, 8):
        shown = ", ".join(f"{name} {millis:.0f}" for name, millis in speeds(mebibytes * MIB).items())
        print(f"ms for each MiB, at {mebibytes} MiB: {shown}")
    for name in ("tuned", "fresh"):
        for what, (wrong, tried) in (
            ("missed", samples.missed(f"{name}-secrets")),
            ("mangled", samples.mangled(f"{name}-look-alikes")),
        ):
            print(f"{name} set: {len(wrong)} of {tried} {what}, {len(wrong) / tried:.1%}")
    print(f"the standard library: {changed_lines('stdlib')}")
    print(f"the installed packages: {changed_lines('purelib')}")
