import fcntl
import json
import os
import shutil
from functools import cached_property

import pytest

from tests.agents.programs import PROGRAMS, SERVED, URL
from tests.agents.record import Record


class Played:
    """A session that is over: the program's folders, and what its script noted on the way."""

    def __init__(self, program, noted):
        self.program, self.noted = program, noted

    def made(self, pattern):
        return len(list(self.program.project.glob(pattern)))

    @cached_property
    def hooked(self):
        return Record(self.program.db)

    @cached_property
    def imported(self):
        """The agent's logs alone."""
        return Record(self.program.root / "imported.db")

    @cached_property
    def completed(self):
        """The hooks' record, and then the logs."""
        return Record(self.program.root / "completed.db")


def _import_logs(program):
    program.run("ledger", "copy", program.db, program.root / "completed.db")
    return [_import(program, name) for name in ("imported", "completed")]


def _import(program, name):
    db = program.root / f"{name}.db"
    if program.served and name == "completed":
        done = program.with_server("import", program.logs, "--db", URL, db=db)
        return done["code"], done["err"]
    done = program.ledger("import", program.logs, db=db, check=False)
    return done.returncode, done.stderr


@pytest.fixture(scope="session")
def play(tmp_path_factory):
    """Plays a script with a program once, for every test that asks, in whichever process that test runs."""
    base = tmp_path_factory.getbasetemp().resolve()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def play(script, kind):
        (made := PROGRAMS[kind.removesuffix(SERVED)]).require()
        root = shared / f"{script.__name__}-{kind}"
        program, notes = made(root, kind.endswith(SERVED)), root / "noted.json"
        with open(f"{root}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not notes.exists():
                shutil.rmtree(root, ignore_errors=True)
                noted = script(program) or {}
                notes.write_text(json.dumps({**noted, "imports": _import_logs(program)}))
        return Played(program, json.loads(notes.read_text()))

    return play
