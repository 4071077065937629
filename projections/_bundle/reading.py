"""Checking a bundle, a line at a time, with no store."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any, BinaryIO

import orjson

from ledger._domain.erasure import reaches
from ledger._errors import ConfigurationError, ConflictError, NewerFormatError
from ledger._proof import merkle
from ledger._proof.checkpoint import ORIGIN_PREFIX, Checkpoint, note_of, parse_checkpoint
from ledger._proof.errors import ProofError
from ledger._proof.findings import Findings
from ledger._proof.home import Home
from ledger._proof.notes import MAX_NOTE_BYTES, Note, VerifierKey, from_base64
from ledger._proof.timestamps import Authorities, Stamp, judge
from projections._bundle import layout
from projections._bundle.completeness import Completeness
from projections._bundle.rule import Envelope, Rule, Scope

_MAX_LINE = 2**29
# Neighbours share most of their proofs.
_hash = lru_cache(maxsize=256)(from_base64)


Keep = Callable[[int, str, Envelope, str | None], object]
"""Hears each event before there is a verdict: its position, its envelope as text and parsed, and its content."""


def check_bundle(
    file: BinaryIO,
    keys: Sequence[VerifierKey],
    checkpoints: Sequence[Checkpoint],
    authorities: Authorities | None = None,
    keep: Keep = lambda *event: None,
) -> Findings:
    """With no `keys`, this machine's are trusted. `checkpoints` were kept elsewhere, and must be of the same size."""
    reader = _Reader(file, keys, keep)
    try:
        reader.read(checkpoints)
        judge(reader.stamps, authorities, reader.report)
        _weigh_timestamps(reader.report, reader.span)
    except ProofError as error:
        reader.report.fault(f"line {reader.number}: {error}", reader.position)
    except (LookupError, TypeError, AttributeError, ConflictError):
        reader.report.fault(f"line {reader.number}: its envelope is not a valid event", reader.position)
    return reader.report


def _weigh_timestamps(report: Findings, span: range) -> None:
    """A timestamp that is older than the bundle's events says nothing of them."""
    if vouched := max((one.events for one in report.timestamps), default=0):
        report.lacks_time = vouched < span.start
        if vouched in span[:-1]:
            report.notes.append(f"It holds events after position {vouched}, which no timestamp covers.")


class _Reader:
    def __init__(self, file: BinaryIO, keys: Sequence[VerifierKey], keep: Keep) -> None:
        self._file, self._keys, self._keep = file, keys, keep
        self._whole: Completeness | None = None
        self.stamps: list[Stamp] = []
        self._digest = sha256()
        self._line = b""
        self._unexplained: dict[str, list[int]] = {}
        """By run, the events whose content is missing, and that no erasure has reached so far."""
        self.span = range(0)
        """From the position of the first event to that of the last, apart from the texts of policies."""
        self.report = Findings()
        self.number = 0
        self.position: int | None = None

    def read(self, outside: Sequence[Checkpoint]) -> None:
        records = self._records()
        checkpoint = self._read_header(header := next(records))
        after_events = self._read_events(records, checkpoint)
        self._check_manifest(self._read_rest(after_events, records, checkpoint), checkpoint.origin)
        if self._whole:
            self._whole.finish()
        self.report.complete = self._whole is not None
        if self._unexplained:
            first = min(positions[0] for positions in self._unexplained.values())
            self.report.fault("its content is missing, and no erasure accounts for that", first)
        self.report.sealed = self.report.events if self._keys else 0
        self.report.notes += _describe(header, checkpoint, self._whole)
        if not self._keys:
            self.report.notes.append("Pass the signer's key with --key.")
        for given in outside if not self.report.problems else ():
            self._compare(given, checkpoint)

    def _read_header(self, header: dict[str, Any]) -> Checkpoint:
        if header.get("format") != layout.FORMAT:
            raise ProofError("this is not a bundle")
        if (version := _field(header, "version", int)) > layout.VERSION:
            raise NewerFormatError(
                f"this is a bundle of version {version}, and this release reads version {layout.VERSION}; "
                "upgrade execution-ledger"
            )
        if version < layout.VERSION:
            raise ProofError(f"there is no version {version} of bundles")
        checkpoint = parse_checkpoint(_field(header, "checkpoint", str).encode())
        self.report.origin, self.report.checkpoint = checkpoint.origin, checkpoint.text
        self._keys = self._keys or Home(checkpoint.origin.removeprefix(ORIGIN_PREFIX)).verifier_keys()
        self._require_signature(note_of(checkpoint), "the checkpoint", checkpoint.origin)
        with_content = _field(header, "with_content", bool)
        self.report.selection, self.report.with_content = _scope(header)._asdict(), with_content
        if header.get("stretch") is not None:
            if list(map(type, stretch := _field(header, "stretch", list))) != [int, int]:
                raise ProofError("its 'stretch' is missing or malformed")
            self._whole = Completeness(Rule(_scope(header), with_content), stretch[0], stretch[1], checkpoint.size)
        return checkpoint

    def _read_events(self, records: Iterator[dict[str, Any]], checkpoint: Checkpoint) -> dict[str, Any]:
        """Returns the first line that is no event."""
        last = 0
        while "position" in (record := next(records)):
            self.position = _field(record, "position", int)
            if self.position <= last:
                raise ProofError("the event is repeated or out of order")
            self._check_event(record, checkpoint)
            last, self.position = self.position, None
        return record

    def _read_rest(
        self, record: dict[str, Any], records: Iterator[dict[str, Any]], checkpoint: Checkpoint
    ) -> dict[str, Any]:
        """Returns the manifest's line. Receipts, and any kind of line that a later release adds, rest on that alone."""
        last = 0
        while "manifest" not in record:
            if self._whole and "bare" in record:
                self.position = _field(record, "bare", int)
                if self.position <= last:
                    raise ProofError("the envelope is repeated or out of order")
                self._whole.bare(self.position, _proven(record, self.position, checkpoint))
                last, self.position = self.position, None
            elif "stamped" in record:
                self.stamps.append(_stamp(record, checkpoint))
            if "position" in (record := next(records)):
                raise ProofError("an event stands apart from the others")
        return record

    def _compare(self, given: Checkpoint, own: Checkpoint) -> None:
        if given.origin == own.origin and given.size != own.size:
            raise ConfigurationError(
                f"the given checkpoint covers {given.size} events and the bundle's {own.size}, and only the store can "
                "show that one continues the other; check the bundle with the key alone"
            )
        try:
            if (given.origin, given.root) != (own.origin, own.root):
                raise ProofError("the given checkpoint is of another history than the bundle's")
            self._require_signature(note_of(given), "the given checkpoint", own.origin)
        except ProofError as error:
            self.report.fault(error)

    def _records(self) -> Iterator[dict[str, Any]]:
        while True:
            self._digest.update(self._line)
            self._line = self._file.readline(_MAX_LINE if self.number else 2 * MAX_NOTE_BYTES)
            self.number += 1
            if self.number == 1 and (how := _conversion(self._line)):
                raise ProofError(f"{how}; a bundle is checked byte for byte, so use the file as it was exported")
            try:
                record = orjson.loads(self._line)
            except ValueError:
                record = None
            if not isinstance(record, dict):
                if self.number == 1:
                    raise ProofError("this is not a bundle")
                cut = not self._line.endswith(b"\n")
                raise ProofError("the bundle is cut short: it has no manifest" if cut else "it is not a JSON object")
            yield record

    def _check_event(self, record: dict[str, Any], checkpoint: Checkpoint) -> None:
        position = record["position"]
        envelope = _proven(record, position, checkpoint)
        digest, run_id = envelope.get("content_digest"), str(envelope.get("run_id"))
        if envelope.get("type") == "erasure.recorded":
            only, kept, missing = envelope.get("only"), envelope.get("kept"), self._unexplained.pop(run_id, ())
            if left := [earlier for earlier in missing if not reaches(only, kept, earlier)]:
                self._unexplained[run_id] = left
        if "content" in record:
            if sha256(_field(record, "content", str).encode()).hexdigest() != digest:
                raise ProofError("its content does not match the digest in its envelope")
        elif digest and self.report.with_content:
            self._unexplained.setdefault(run_id, []).append(position)
            self.report.erased += 1
        self.report.events += 1
        if envelope.get("type") != "policy.recorded":
            self.span = range(self.span.start or position, position + 1)
        if self._whole:
            self._whole.event(position, envelope)
        self._keep(position, record["envelope"], envelope, record.get("content"))

    def _check_manifest(self, record: dict[str, Any], origin: str) -> None:
        text = _field(record, "manifest", str)
        if not self._line.endswith(b"\n"):
            raise ProofError("the bundle is cut short: its last line feed is missing")
        if self._line != layout.line({"manifest": text}):
            raise ProofError("the manifest's line was changed")
        if self._file.read(1):
            raise ProofError("something was added after the manifest, if only an empty line")
        note = Note.parse(text.encode())
        self._require_signature(note, "the manifest", origin)
        if note.text != layout.manifest_text(origin, self.report.events, self._digest.digest()):
            raise ProofError("the manifest is not that of the lines before it: one was dropped, added or changed")

    def _require_signature(self, note: Note, name: str, origin: str) -> None:
        try:
            if self._keys and not note.signed_by(key for key in self._keys if key.name == origin):
                raise ProofError("no trusted key signed it")
        except ProofError as error:
            raise ProofError(f"{name} does not hold: {error}") from None


def _conversion(line: bytes) -> str | None:
    """What a shell, an editor, git or a mail program did to the file, as its first line shows."""
    if line.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        return "the file is compressed"
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "the file was saved as UTF-16"
    if layout.FORMAT.encode() not in line:
        return None
    if line.startswith(codecs.BOM_UTF8):
        return "a byte order mark was added to the file"
    return "the file's line ends were changed to CR LF or CR" if b"\r" in line else None


def _field(record: dict[str, Any], name: str, kind: type) -> Any:
    if type(record.get(name)) is not kind:
        raise ProofError(f"its {name!r} is missing or malformed")
    return record[name]


def _scope(header: dict[str, Any]) -> Scope:
    chosen = _field(header, "selection", dict)
    return Scope(*(None if chosen.get(name) is None else _field(chosen, name, str) for name in Scope._fields))


def _hashes(record: dict[str, Any]) -> list[bytes]:
    proof = _field(record, "proof", list)
    if not all(type(given) is str and len(given) == 44 for given in proof):
        raise ProofError("its proof is not a list of hashes")
    return list(map(_hash, proof))


def _proven(record: dict[str, Any], position: int, checkpoint: Checkpoint) -> Envelope:
    state = _field(record, "envelope", str)
    (leaf,) = merkle.leaf_hashes([state.encode()])
    merkle.check_inclusion(leaf, position - 1, checkpoint.size, _hashes(record), checkpoint.root)
    with suppress(ValueError):
        if isinstance(envelope := orjson.loads(state), dict):
            return envelope
    raise ProofError("its envelope is not a JSON object")


def _stamp(record: dict[str, Any], checkpoint: Checkpoint) -> Stamp:
    stamp = Stamp(
        _field(record, "stamped", int), *(from_base64(_field(record, name, str)) for name in ("root", "token"))
    )
    try:
        merkle.check_consistency(stamp.size, stamp.root, checkpoint.size, checkpoint.root, _hashes(record))
    except ProofError:
        raise ProofError(f"the timestamp of the first {stamp.size} events was given for another history") from None
    return stamp


def _describe(header: dict[str, Any], checkpoint: Checkpoint, whole: Completeness | None) -> list[str]:
    words = ("of run {} and its children", "of the agent {!r} and its child runs", "from {}", "before {}")
    parts = [form.format(given) for form, given in zip(words, _scope(header), strict=True) if given]
    content = "with" if header["with_content"] else "without"
    holds = f"It holds {' '.join(['the events', *parts])}, {content} content, out of a log of {checkpoint.size}."
    if not whole:
        return [holds, "That none of those was left out is the signer's word."]
    checked = f"Completeness was checked: nothing of that was left out from position {whole.first} to {whole.last}."
    if whole.open_end:
        checked += f" That the log had nothing later than {whole.open_end} is the signer's word."
    return [holds, checked]
