"""What a client has said to set up its session, kept so that a session which the server ends can be set up again."""

from ledger.adapters._mcp import wire
from ledger.adapters._mcp.link import new_id
from ledger.adapters._mcp.wire import Message, part


class Handshake:
    def __init__(self, request: Message, reply: Message) -> None:
        self.version = reply.result.get("protocolVersion")
        self._request = request
        self._capabilities = part(reply.result, "capabilities")
        self._settings: dict[tuple[str, str], Message] = {}

    def note(self, request: Message) -> None:
        """A request that the server has granted. Some hold for the rest of the session."""
        subscription = ("resources/subscribe", str(request.params.get("uri")))
        if request.method == "logging/setLevel":
            self._settings[request.method, ""] = request
        elif request.method == "resources/subscribe":
            self._settings[subscription] = request
        elif request.method == "resources/unsubscribe":
            self._settings.pop(subscription, None)

    def opening(self) -> Message:
        return self._request.having(["id"], new_id())

    def settings(self) -> list[Message]:
        return [request.having(["id"], new_id()) for request in self._settings.values()]

    def notices(self) -> list[Message]:
        """For the client, since a server that has started again may offer other things."""
        kinds = [
            kind for kind in ("tools", "prompts", "resources") if part(self._capabilities, kind).get("listChanged")
        ]
        return [wire.compose(method=f"notifications/{kind}/list_changed") for kind in kinds]
