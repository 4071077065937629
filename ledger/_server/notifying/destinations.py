"""Where notices go. An address is a secret, so no error or log quotes one, nor any other value of the file."""

import base64
import logging
import re
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from os.path import expanduser
from typing import Annotated, NamedTuple, get_args

import urllib3
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ledger._errors import ConfigurationError, LedgerError, MissingExtraError
from ledger._policy.toml_file import read_text
from ledger._server.notifying.notices import Kind, Notice

Send = Callable[[Notice, str], None]
_ANSWER_SECONDS = 15
_SHORTEST_SECRET = 24


class UndeliveredError(LedgerError):
    """A destination did not take a notice."""


class Destination(NamedTuple):
    name: str
    """Fit to print."""
    address: str
    events: list[Kind]
    content: bool
    send: Send
    """It takes the viewer's address too."""

    def __repr__(self) -> str:
        return f"<Destination {self.name}>"


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: Annotated[str, Field(pattern=r"^[\w .-]{1,60}$")] | None = None
    apprise: str | None = None
    webhook: str | None = None
    secret: str | None = None
    events: Annotated[list[Kind], Field(min_length=1)] = list(get_args(Kind))
    content: bool = False


def load(path: str) -> list[Destination]:
    if "://" in path:
        raise ConfigurationError("--notify takes a file, so that no address stands in the process list")
    try:
        table = tomllib.loads(read_text(expanduser(path), "list of destinations"))
    except (ValueError, RecursionError) as error:
        if isinstance(error, ConfigurationError):
            raise
        found = re.search(r"at line (\d+)", str(error))
        raise ConfigurationError(f"{path}{f':{found[1]}' if found else ''}: this is not valid TOML") from None
    if list(table) != ["destination"] or not (isinstance(entries := table["destination"], list) and entries):
        raise ConfigurationError(f"{path}: it must hold one or more [[destination]] tables, and nothing else")
    loaded: list[Destination] = []
    for number, entry in enumerate(entries, 1):
        try:
            new = _destination(entry, number)
            if any(new.name == other.name or new.address == other.address for other in loaded):
                raise ConfigurationError("an earlier one has the same name or address")
        except ConfigurationError as error:
            raise ConfigurationError(f"{path}: destination {number}: {error}") from None
        loaded.append(new)
    return loaded


def _destination(given: object, number: int) -> Destination:
    try:
        entry = _Entry.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        known = first["loc"] and first["loc"][0] in _Entry.model_fields
        cause = f"{first['loc'][0]}: {first['msg']}" if known else f"its keys are {', '.join(_Entry.model_fields)}"
        raise ConfigurationError(cause) from None
    if entry.apprise and not (entry.webhook or entry.secret):
        address, send = entry.apprise, _through_apprise(entry.apprise)
    elif entry.webhook and entry.secret and not entry.apprise:
        address, send = entry.webhook, _to_webhook(entry.webhook, entry.secret)
    else:
        raise ConfigurationError("give either `apprise`, or `webhook` and `secret`")
    return Destination(entry.name or f"destination {number}", address, entry.events, entry.content, send)


def _through_apprise(url: str) -> Send:
    try:
        import apprise
    except ImportError as error:
        raise MissingExtraError("notifying", "server") from error

    # Its messages quote addresses and answers.
    logging.getLogger("apprise").disabled = True
    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, interpret_emojis=False))
    try:
        usable = services.add(url) and len(services) == 1
    except Exception:
        usable = False
    if not usable:
        raise ConfigurationError("`apprise` must be one URL that Apprise can use; try it with `apprise --dry-run`")

    def send(notice: Notice, viewer: str) -> None:
        title, body = notice.as_text(viewer)
        level = apprise.NotifyType.FAILURE if notice.kind == "seal.broken" else apprise.NotifyType.WARNING
        try:
            taken = services.notify(body, title, level, body_format=apprise.NotifyFormat.TEXT)
        except Exception as error:
            raise UndeliveredError(f"Apprise raised {type(error).__name__}") from None
        if not taken:
            raise UndeliveredError("Apprise could not deliver; `apprise -vv` with its URL can say why")

    return send


def _to_webhook(url: str, secret: str) -> Send:
    try:
        from standardwebhooks import Webhook
    except ImportError as error:
        raise MissingExtraError("notifying", "server") from error

    try:
        parts = urllib3.util.parse_url(url)
    except ValueError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host or parts.auth:
        raise ConfigurationError("`webhook` must be an http:// or https:// URL, with no user or password")
    try:
        key = base64.b64decode((bare := secret.removeprefix("whsec_")) + "=" * (-len(bare) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_SECRET:
        raise ConfigurationError("`secret` must be 24 or more bytes in base64, as from `openssl rand -base64 32`")
    return partial(_post, url, Webhook(key).sign)


def _post(url: str, sign: Callable[[str, datetime, str], str], notice: Notice, viewer: str) -> None:
    body, now = notice.as_json(viewer), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": notice.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": sign(notice.id, now, body.decode()),
    }
    try:
        with urllib3.PoolManager(timeout=urllib3.Timeout(total=_ANSWER_SECONDS), retries=False) as pool:
            answer = pool.request("POST", url, body=body, headers=headers, redirect=False, preload_content=False)
            answer.close()
    except urllib3.exceptions.HTTPError as error:
        cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
        raise UndeliveredError(f"the webhook gave no answer: {cause}") from None
    if not 200 <= answer.status < 300:
        raise UndeliveredError(f"the webhook answered with the status {answer.status}")
