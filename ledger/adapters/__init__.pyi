from ledger.adapters._frameworks.runs import using as using
