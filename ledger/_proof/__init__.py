"""Sealing the log, checking it, and erasing content without breaking the proof."""
