import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from ledger._cli import app
from tests.support import ROOT, connect, missing
from tests.upgrade import shop

RELEASE = "024ba24"
# As the manual of that release gives them.
ROLES = """
CREATE ROLE ledger_reader LOGIN;
GRANT USAGE ON SCHEMA acme TO ledger_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA acme TO ledger_reader;

CREATE ROLE ledger_writer LOGIN IN ROLE ledger_reader;
GRANT EXECUTE ON FUNCTION acme.ledger_append TO ledger_writer;

CREATE ROLE ledger_keeper LOGIN IN ROLE ledger_writer;
GRANT INSERT, UPDATE ON acme.checkpoints, acme.leaf_marks TO ledger_keeper;
GRANT INSERT, UPDATE, DELETE ON acme.tracking, acme.index_runs, acme.index_calls, acme.index_goals TO ledger_keeper;
GRANT DELETE ON acme.contents TO ledger_keeper;
"""


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder of the first release's code."""
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", RELEASE, "ledger", "projections"], cwd=ROOT, capture_output=True
    )
    if not archive or archive.returncode:
        missing(f"git, or commit {RELEASE} of this repository,")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def old(release, location, tmp_path, monkeypatch, capsys):
    """A ledger that the first release wrote, in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)
    return OldLedger(release, location, capsys)


class OldLedger:
    """`owner`, `keeper`, `writer` and `reader` are its location for each role. On SQLite they are all the same."""

    def __init__(self, release, location, capsys):
        self._release, self._capsys = release, capsys
        self.owner = self.keeper = self.writer = self.reader = location
        self.on_postgres = location.startswith("postgresql://")
        if self.on_postgres:
            self._make_roles()
        written = json.loads(self.run_release(shop.__file__, self.writer, self.keeper, self.owner))
        assert [Path(file).parents[1] for file in written.pop("code")] == [release, release]
        self.ids = SimpleNamespace(**written)

    def _make_roles(self):
        create = "import ledger, projections, sys; ledger.Ledger(sys.argv[1]).close(); projections.rebuild(sys.argv[1])"
        self.run_release("-c", create, self.owner)
        self._suffix = uuid.uuid4().hex
        self.as_owner(ROLES)
        for role in ("keeper", "writer", "reader"):
            setattr(self, role, self.owner.replace("postgres@", f"{role}_{self._suffix}@"))

    def as_owner(self, script):
        for role in ("keeper", "writer", "reader"):
            script = script.replace(f"ledger_{role}", f"{role}_{self._suffix}")
        with connect(self.owner) as owner:
            owner.execute(script.replace("acme", self.owner.partition("schema=")[2]))

    def run_release(self, *arguments):
        """What Python prints for these arguments, with the first release in place of this one."""
        environment = {**os.environ, "PYTHONPATH": str(self._release)}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def command(self, *arguments, exits=0):
        """What a command of this release prints."""
        code, (printed, said) = app.run([*map(str, arguments)]), self._capsys.readouterr()
        assert code == exits, printed + said
        return printed

    def json(self, *arguments, exits=0):
        return json.loads(self.command(*arguments, "--json", exits=exits))
