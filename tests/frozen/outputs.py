"""The fields of the JSON that has no schema, as the commands print it for the first frozen ledger."""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from freezegun import freeze_time

from tests.frozen.answers import ask
from tests.frozen.formats import HERE, thaw_sqlite
from tests.frozen.shop import INPUTS

_QUESTIONS = (
    *("checkpoint", "key", "hold", "seal", "rebuild", "policy suggest", "policy replay policy.toml"),
    *("policy check policy.toml", "policy explain --action last", "policy explain policy.toml --agent a --tool refund"),
    *("import messages.json", "evaluate last --by grader --score 1", "erase --subject customer-1 --reason asked --yes"),
    "copy ledger.db copy.db",
)


def facts():
    folder = HERE / "format-1"
    with tempfile.TemporaryDirectory() as scratch, chdir(shutil.copytree(INPUTS, Path(scratch, "work"))):
        thaw_sqlite(folder, "ledger.db")
        settings = {"LEDGER_HOME": shutil.copytree(folder / "home", "home"), "LEDGER_DB": "ledger.db"}
        with (
            patch.dict(os.environ, settings),
            freeze_time(json.loads((folder / "answers.json").read_text())["asked_at"]),
        ):
            said = {question: ask(None, f"{question} --json")["said"] for question in _QUESTIONS}
    return [
        field for question, value in said.items() for field in _fields(f"output:{question.replace(' ', '/')}:", value)
    ]


def _fields(name, value):
    yield name
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _fields(f"{name}.{field}", inner)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(f"{name}[]", item)
