"""What a tool or a run reports along the way, as it was said. The gate removes its secrets."""

from typing import NamedTuple

from ledger import _clock as clock
from ledger._domain.arguments import required_text


class Report(NamedTuple):
    id: str
    timestamp: str
    change_type: str | None
    """None for an artifact."""
    details: dict[str, str]


def change_report(kind: str, target: object) -> Report:
    return Report(clock.new_id(), clock.now(), required_text(kind, "a state change's type"), {"target": str(target)})


def artifact_report(name: str, uri: object, sha256: str | None, media_type: str | None) -> Report:
    details = {"uri": uri, "sha256": sha256, "media_type": media_type}
    details["name"] = required_text(name, "an artifact's name")
    return Report(clock.new_id(), clock.now(), None, {key: str(text) for key, text in details.items() if text})
