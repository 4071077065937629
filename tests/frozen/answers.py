"""What the reading commands say of a ledger, and whether later answers still say all of it."""

import csv
import io
import json
import re
from contextlib import redirect_stdout

from ledger._cli.app import run

# Sentences for people, which a later release may reword.
_PROSE = re.compile(r"/(recovery/summary|notice|findings/\d+/message|(entries|nodes)/\d+/summary)$")


def ask(location, question):
    """In this process, so that the clock can be held still."""
    printed = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="")
    with redirect_stdout(printed):
        code = run([*question.split(), *(["--db", location] if location else [])])
    printed.seek(0)
    if question.endswith("--json"):
        said = json.load(printed)
    elif "csv" in question:
        said = list(csv.DictReader(printed))
    elif "prometheus" in question:
        said = dict(line.rsplit(" ", 1) for line in printed.read().splitlines() if not line.startswith("#"))
    else:
        said = [json.loads(line) for line in printed]
    return {"exit": code, "said": said}


def answers(location):
    runs = ask(location, "runs --json")["said"]
    roots = [found["run_id"] for found in reversed(runs) if not found["parent_run_id"]]
    first, second = roots[:2]
    questions = [
        *(f"receipt {run_id} --json" for run_id in roots),
        *(f"{command} --json" for command in ("runs", "metrics", "approvals", "doubts", "touched A*", "hold")),
        *(f"{command} {first} --json" for command in ("chain", "assert")),
        f"timeline {second} --json",
        f"diff {second} {first} --json",
        "metrics --format prometheus",
        *(f"export --format {form} --run {second}" for form in ("jsonl", "csv", "episodes")),
    ]
    return {question: ask(location, question) for question in questions}


def lost(then, now, where=""):
    """Where `now` does not say what `then` did. It may have more fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            yield from lost(value, now[name], f"{where}/{name}") if name in now else [f"{where}/{name} is gone"]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from lost(*pair, f"{where}/{index}")
    elif _PROSE.search(where) and isinstance(then, str) and isinstance(now, str):
        return
    elif then != now or isinstance(then, bool) != isinstance(now, bool):
        yield f"{where} was {then!r}, and is {now!r}"
