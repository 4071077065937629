"""Episodes as JSON Lines, one run a line."""

from typing import BinaryIO

from projections._episodes.build import episodes_in
from projections._exports.lines import json_text
from projections._extract import Extract


def write(extract: Extract, file: BinaryIO) -> int:
    count = 0
    for episode in episodes_in(extract):
        file.write(json_text(episode.model_dump()) + b"\n")
        count += 1
    return count
