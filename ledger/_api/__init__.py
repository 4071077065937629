"""The objects that users hold: a ledger, its runs, and their causes and actions."""
