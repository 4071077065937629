"""What to read: the ledger, the ids that a person typed, a range of time, a pattern."""
