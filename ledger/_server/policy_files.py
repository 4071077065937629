"""The policy file and the tool map of a server, which take force again when they change."""

from pathlib import Path

from ledger._errors import LedgerError
from ledger._policy.rules import Rules, warnings_for_a_server, warnings_of
from ledger._runtime.callers import log
from ledger._server.service import Service
from ledger._tools.tool_map import ToolMap

RELOADING = "reloading the policy"


class PolicyFiles:
    """A change takes force once it has held still, and only if both can be read."""

    def __init__(self, policy: str, tools: str | None) -> None:
        self._paths = policy, tools
        self._seen = self._loaded = self._bytes()

    def load(self) -> tuple[Rules, ToolMap]:
        rules = Rules.load(self._paths[0])
        for warning in (*warnings_of(rules), *warnings_for_a_server(rules)):
            log.warning("%s", warning)
        return rules, ToolMap(self._paths[1])

    def reload(self, service: Service) -> None:
        # A file that is half written can be a valid policy, less its deny rules.
        before, self._seen = self._seen, self._bytes()
        if self._seen == before and self._seen != self._loaded:
            try:
                loaded = self.load()
            except (LedgerError, OSError) as error:
                raise LedgerError(f"{error}; the earlier policy stays in force") from None
            if self._bytes() == self._seen:
                service.enforce(*loaded)
                self._loaded = self._seen
                log.info("the changed policy is in force")

    def _bytes(self) -> list[bytes | None]:
        found: list[bytes | None] = []
        for path in filter(None, self._paths):
            try:
                found.append(Path(path).expanduser().read_bytes())
            except OSError:
                found.append(None)
        return found
