"""One reader for each format. A reader turns records into facts, and never touches the ledger."""
