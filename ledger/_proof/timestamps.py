"""RFC 3161 timestamps: asking an authority for one, and checking it."""

import os
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ledger._domain.times import stamp
from ledger._domain.timestamps import TIMESTAMPS, TimestampRecorded
from ledger._errors import ConfigurationError, LedgerError, MissingExtraError
from ledger._proof.checkpoint import Checkpoint, statement
from ledger._proof.errors import ProofError
from ledger._proof.findings import Findings, Vouched
from ledger._proof.notes import from_base64
from ledger._store import Store

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

Authorities: TypeAlias = list["Certificate"]

_ANSWER_SECONDS, _MOST_BYTES, _PAGE = 10, 2**20, 100


class TimestampError(LedgerError):
    """The authority gave no timestamp."""


class Stamp(NamedTuple):
    size: int
    root: bytes
    token: bytes


def _library() -> Any:
    try:
        import rfc3161_client
    except ImportError:
        raise MissingExtraError("a timestamp", "timestamps") from None
    return rfc3161_client


class Authority:
    def __init__(self, url: str) -> None:
        from urllib3.util import Url, parse_url

        _library()
        try:
            self._url: Url = parse_url(url.strip())
        except (ValueError, AttributeError):
            self._url = Url()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ConfigurationError("a timestamp authority is given as an http:// or https:// URL")

    def ask(self, checkpoint: Checkpoint) -> bytes:
        """It learns only a hash. Whose signature the answer bears is for a verifier to judge."""
        library, text = _library(), statement(checkpoint.origin, checkpoint.size, checkpoint.root).encode()
        request = library.TimestampRequestBuilder().data(text).hash_algorithm(library.HashAlgorithm.SHA256).build()
        token = self._post(request.as_bytes())
        try:
            response = library.decode_timestamp_response(token)
            if response.status != library.PKIStatus.GRANTED:
                raise self._failure(f"it refused: {' '.join(response.status_string)[:200]!r}")
            told = response.tst_info.nonce, response.tst_info.message_imprint.message
        except ValueError:
            raise self._failure("its answer is not an RFC 3161 response") from None
        if told != (request.nonce, sha256(text).digest()):
            raise self._failure("its answer is for another request")
        return token

    def _post(self, body: bytes) -> bytes:
        from urllib.parse import unquote

        import urllib3

        headers = urllib3.make_headers(basic_auth=self._url.auth and unquote(self._url.auth))
        headers["Content-Type"] = "application/timestamp-query"
        try:
            with urllib3.PoolManager(timeout=urllib3.Timeout(total=_ANSWER_SECONDS), retries=False) as pool:
                url = self._url._replace(auth=None).url
                answer = pool.request("POST", url, body=body, headers=headers, preload_content=False)
                if answer.status != 200:
                    raise self._failure(f"it answered with status {answer.status}")
                return answer.read(_MOST_BYTES)
        except urllib3.exceptions.HTTPError as error:
            raise self._failure(f"it did not answer ({type(error).__name__})") from None

    def _failure(self, why: str) -> TimestampError:
        return TimestampError(f"the log is sealed, but {self._url.host} gave no timestamp: {why}")


def stamps_of(store: Store, through: int) -> Iterator[Stamp]:
    """Those that were recorded up to that position, oldest first."""
    first = 1
    while page := store.search.events(
        streams=[TIMESTAMPS], versions=(first, first + _PAGE - 1), through=through, content=True
    ):
        for event in (one for one in page if isinstance(one, TimestampRecorded)):
            yield Stamp(event.size, from_base64(event.root), from_base64(event.said("token", "")))
        first += _PAGE


def read_authorities(path: str | os.PathLike[str] | None) -> Authorities | None:
    if path is None:
        return None
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return parse_authorities(file.read(_MOST_BYTES))
    except (OSError, TypeError) as error:
        why = getattr(error, "strerror", "it is not a path")
        raise ConfigurationError(f"the file of the timestamp authority's certificate cannot be read: {why}") from None


def parse_authorities(data: bytes) -> Authorities:
    from cryptography import x509

    _library()
    try:
        if data.startswith(b"\x30\x82"):
            return [x509.load_der_x509_certificate(data)]
        return x509.load_pem_x509_certificates(data)
    except ValueError:
        raise ConfigurationError("the timestamp authority's file holds no certificate, as PEM or DER") from None


def as_pem(authorities: Authorities) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding

    return "".join(one.public_bytes(Encoding.PEM).decode() for one in authorities)


def judge(stamps: Iterable[Stamp], authorities: Authorities | None, report: Findings) -> None:
    """The caller has shown that each root is that of the log."""
    if authorities is None:
        if any(stamps):
            report.notes.append(
                "Its timestamps were not checked. Pass the authority's certificate with --timestamp-ca."
            )
        return
    library, strangers = _library(), 0
    verifier = library.VerifierBuilder(roots=authorities).build()
    for one in stamps:
        digest = sha256(statement(report.origin or "", one.size, one.root).encode()).digest()
        try:
            response = library.decode_timestamp_response(one.token)
            if response.tst_info.message_imprint.message != digest:
                raise ProofError("it was given for another history")
            verifier.verify(response, digest)
        except library.VerificationError:
            strangers += 1
        except (ValueError, ProofError) as error:
            why = error if isinstance(error, ProofError) else "it is not an RFC 3161 response"
            report.fault(f"the timestamp of the first {one.size} events does not hold: {why}")
        else:
            report.timestamps.append(Vouched(one.size, stamp(response.tst_info.gen_time), _signer(response)))
    report.lacks_time = not report.timestamps
    if strangers:
        report.notes.append(
            f"Timestamps that the given authority did not sign, and that count for nothing: {strangers}."
        )


def _signer(response: Any) -> str:
    from cryptography import x509

    (signer,) = response.signed_data.signer_infos
    held = map(x509.load_der_x509_certificate, response.signed_data.certificates)
    own = next(one for one in held if (one.issuer, one.serial_number) == (signer.issuer, signer.serial_number))
    return own.subject.rfc4514_string()
