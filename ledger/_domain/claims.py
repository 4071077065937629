"""Streams that rivals contend for. Both write the same version, so the store admits only one."""

from typing import Literal, NamedTuple

from ledger._domain.event import Event, RunEvent
from ledger._domain.ids import derived_id


class KeyClaimed(RunEvent):
    """An attempt took an idempotency key. The stream is the key's, and spans runs.

    Content: `fingerprint` (of the tool and validated input), `given_fingerprint` (of the input as given).
    """

    type: Literal["key.claimed"] = "key.claimed"
    action_id: str


class CallCounted(RunEvent):
    """A call started under a cap. The version of the stream `counter_id(run_id)` is the count so far."""

    type: Literal["call.counted"] = "call.counted"
    action_id: str


class SourceClaimed(Event):
    """One writer, of several that saw the same outside session, call or file, got to record it.

    The stream is the `source_key`, and `subject_id` is the run or action that stands for it. A server also claims
    a stream for a request that it must not carry out again, and that subject need not exist.
    """

    type: Literal["source.claimed"] = "source.claimed"
    subject_id: str


def source_claim(source_key: str, version: int, subject_id: str, now: str) -> SourceClaimed:
    return SourceClaimed(originator_id=source_key, originator_version=version, timestamp=now, subject_id=subject_id)


def counter_id(run_id: str) -> str:
    return derived_id("counter", run_id)


def abandonment_id(action_id: str, request_id: str) -> str:
    """Once this stream is claimed, no copy of the request that is still on its way to a server can record anything."""
    return derived_id("abandonment", action_id, request_id)


def readings_id(run_id: str) -> str:
    """Where an import says that a run is ready to be read, which `run.finished` cannot always say.

    A log may show no end, and a run that has finished may be resumed or scored later. So when an import has read all
    that there is of such a run, it adds a `source.claimed` to this stream.
    """
    return derived_id("readings", run_id)


class Marks(NamedTuple):
    """Fingerprints that tell whether two calls have the same tool and input, without keeping the input's secrets."""

    fingerprint: str
    """Of what the input means, once validated."""
    given_fingerprint: str
    unstable: bool = False
    """No two validations of the input agree, as with a fresh id by default."""
    loose: bool = False
    """The meaning leaves out some of the words, such as the description of a shell command."""

    @property
    def content(self) -> dict[str, str]:
        return {"fingerprint": self.fingerprint, "given_fingerprint": self.given_fingerprint}

    @property
    def stable(self) -> str:
        return self.given_fingerprint if self.unstable else self.fingerprint

    def repeats(self, claim: Event) -> bool:
        """The same words, or the same meaning."""
        return any(claim.said(name) == mark for name, mark in self.content.items())

    def covered_by(self, request: Event) -> bool:
        """An approval is for the same meaning. The same words will do only where they alone fix the meaning."""
        by_words = self.unstable or self.loose
        return request.said("fingerprint") == self.fingerprint or (by_words and self.repeats(request))
