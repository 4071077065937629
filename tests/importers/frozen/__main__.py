"""How `ledger.db.gz` was made. It refuses to replace the file."""

import gzip
import os
import tempfile
from pathlib import Path

from ledger import Ledger, import_logs
from tests.importers.frozen import LEDGER, LOGS

with tempfile.TemporaryDirectory() as folder:
    os.environ["LEDGER_HOME"] = folder
    os.chdir(LOGS.parent)
    with Ledger(path := Path(folder, "ledger.db")) as ledger:
        print(import_logs(ledger, LOGS.name))
    with LEDGER.open("xb") as file:
        file.write(gzip.compress(path.read_bytes(), mtime=0))
