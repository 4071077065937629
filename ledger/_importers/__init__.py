"""Reading the logs that agents already write. One small reader for each format feeds one shared writer."""
