"""What a hook needs to reach its server. `ledger hook install` keeps it in a private file."""

from ledger.adapters._hooks.plain_json import object_in
from ledger.adapters._hooks.served.troubles import HookError


class Access:
    def __init__(self, url: str, token: str, stem: str, authorities: tuple[str | None, str | None] = (None, None)):
        """`authorities` are a file and a folder of certificates that are trusted besides the system's."""
        self.url, self.token, self.authorities = url, token, authorities
        self.token_file, self.anchor_file, self.spool_folder = f"{stem}.token", f"{stem}.pem", f"{stem}.waiting"


def kept(url: str, token_file: str) -> Access:
    """The file names its server, which was checked when it was written. So no settings can lead its token elsewhere."""
    try:
        with open(token_file, "rb") as file:
            said = object_in(file.read(65536)) or {}
    except OSError as error:
        raise HookError(f"cannot read {token_file}: {error.strerror}; install the hooks again") from None
    token = said.get("token")
    if said.get("url") != url or not (isinstance(token, str) and token.isascii() and token.isprintable()):
        raise HookError(f"{token_file} holds no token for this server; install the hooks again")
    return Access(url, token, token_file.removesuffix(".token"), (said.get("ca_file"), said.get("ca_folder")))
