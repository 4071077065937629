"""Logs of each format, and the ledger that the first release made of them. Add to these, and never change them."""

from pathlib import Path

LOGS = Path(__file__).with_name("logs")
LEDGER = Path(__file__).with_name("ledger.db.gz")
