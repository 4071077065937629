"""The first two stages: resolving an intent's tool and validating its input. The outcome is the action plan."""

import os
from dataclasses import dataclass, field
from typing import Any

from ledger import _clock as clock
from ledger._content.redaction import MASK
from ledger._content.values import NotStorableError, Snapshot, preview, snapshot
from ledger._domain.action import ActionStarted
from ledger._domain.event import Content
from ledger._domain.result import Failure
from ledger._domain.text import describe, label, storable
from ledger._executor.contracts import BreachError
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.scope import Scope
from ledger._executor.services import Services
from ledger._executor.steps import Interruption
from ledger._executor.tool_spec import ToolSpec
from ledger._executor.tracing import current_span
from ledger._policy.protocol import PolicyRequest

_LONGEST_MESSAGE = 64 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Via:
    """What an adapter or a layer adds to an intent."""

    tool: ToolSpec | None = None
    """Used in place of the registry's."""
    observed: bool = False
    """Someone else runs the tool, and tells us how it ended."""
    observe_only: bool = False
    """The policy is asked, but not obeyed."""
    compensates: str | None = None
    source_key: str | None = None
    cwd: str | None = None
    span: tuple[str | None, str | None] | None = None


DIRECT = Via()


@dataclass(slots=True)
class ActionPlan:
    """An intent with its resolved tool, validated input and limits. With a `refusal`, it is only recorded."""

    services: Services
    scope: Scope
    intent: ActionIntent
    interruption: Interruption
    via: Via
    tool: ToolSpec = field(init=False)
    """Unset without a tool; so are the fields after it, until the input has been validated."""
    given: Snapshot = field(init=False)
    validated: Snapshot = field(init=False)
    targets: tuple[str, ...] = field(init=False)
    timeout_ms: int = field(init=False)
    refusal: Failure | None = None
    unready: Failure | None = None
    """It may not run, but its idempotency key may still have an answer."""
    secrets: set[str] = field(default_factory=set)
    _arguments: dict[str, Any] | None = None
    content: Content = field(default_factory=dict)

    def prepare(self) -> "ActionPlan":
        if request := self.intent.tool:
            unresolved = self._resolve(request.tool_id)
            unstorable = self._freeze({} if request.input is None else request.input)
            self.refusal = unresolved or unstorable or self._validate()
            self._redact(validated=self.refusal is None, frozen=unstorable is None)
            if self.refusal:
                self.refusal = Failure(self.refusal.code, self.clean(self.refusal.message), self.refusal.layer)
        return self

    def _resolve(self, tool_id: object) -> Failure | None:
        if not isinstance(tool_id, str) or not tool_id.strip():
            return Failure("tool_id_missing", "the call names no tool", "registry")
        tools = self.services.registry.tools
        if tool := self.via.tool or tools.get(tool_id):
            self.tool, self.timeout_ms = tool, self.services.registry.timeout_ms(tool)
            return None
        from difflib import get_close_matches  # A hook seldom needs it, and pays for each import.

        hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(tool_id[:200], tools, 1))
        return Failure("tool_not_registered", f"no tool is registered as '{self._label(tool_id)}'{hint}", "registry")

    def _freeze(self, given: object) -> Failure | None:
        try:
            self.given = snapshot(given)
        except NotStorableError as error:
            self.given = snapshot(preview(given))
            return Failure("input_not_serializable", error.explain("input"), "input")
        return None

    def _validate(self) -> Failure | None:
        if not self.given.json.startswith(b"{"):
            return Failure("input_invalid", "the input must be a mapping of parameter names to values", "input")
        try:
            given = self.given.value()
            arguments = self.tool.input.check(given, self.given)
            self.validated = self.given if _untouched(given, arguments) else self._shown(arguments)
            self._arguments = None if self.validated.consumed else arguments
            self.targets = self.tool.targets(self.validated.value()) if self.tool.target else ()
        except BreachError as error:
            return Failure("input_invalid", str(error), "input")
        except NotStorableError as error:
            return Failure("input_invalid", error.explain("once validated, input"), "input")
        except Exception as error:
            return Failure("input_invalid", f"the tool's target function raised {describe(error)}", "input")
        return None

    def _shown(self, arguments: dict[str, Any]) -> Snapshot:
        try:
            return snapshot(arguments, validated=True)
        except NotStorableError:
            # A default is the tool's own business, even one such as infinity.
            given = self.given.value()
            shown = {name: item if name in given else _showable(item) for name, item in self.arguments().items()}
            return snapshot(shown, validated=True)._replace(consumed=True)

    def _redact(self, *, validated: bool, frozen: bool) -> None:
        redaction, content = self.services.redaction, self.content
        names = self.tool.secret_fields if hasattr(self, "tool") else ()
        redacted = False
        if validated:
            self.secrets.update(filter(None, self.given.secrets + self.validated.secrets))
            if self.validated.json != self.given.json and self.validated.canonical() != self.given.canonical():
                content["arguments"], redacted = redaction.value(self.validated, self.secrets, names)
        content["input" if frozen else "input_preview"], changed = redaction.value(self.given, self.secrets, names)
        if redacted or changed:
            content["redacted"] = True
        if validated and self.targets:
            hidden = isinstance(self.tool.target, str) and redaction.hides(self.tool.target, names)
            content["targets"] = [MASK if hidden else redaction.text(target, self.secrets) for target in self.targets]

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for one attempt. Each gets its own, since a tool may change them."""
        arguments, self._arguments = self._arguments, None
        return arguments if arguments is not None else dict(self.tool.input.check(self.given.value(), self.given))

    def clean(self, message: str) -> str:
        """A message fit to store and to hand back: bounded, and without this call's secrets."""
        text = self.services.redaction.text(message[: 2 * _LONGEST_MESSAGE], self.secrets)
        return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}… (cut)"

    def _label(self, text: str) -> str:
        return label(self.clean(text))

    def folder(self) -> str | None:
        """This process's working folder, if the call's meaning depends on it."""
        if not hasattr(self, "targets") or self.tool.surface != "files" or all(map(os.path.isabs, self.targets)):
            return None
        try:
            return os.getcwd()
        except OSError:
            return None

    def policy_request(self) -> PolicyRequest:
        tool, scope = self.tool, self.scope
        return PolicyRequest(
            agent=scope.started.agent,
            tool_id=tool.id,
            input=self.validated.value(),
            action_class=tool.action_class,
            surface=tool.surface,
            server=tool.server,
            targets=self.targets,
            ancestors=scope.ancestors,
            run_id=scope.run_id,
            cwd=self.via.cwd,
        )

    def started(self) -> ActionStarted:
        intent, via = self.intent, self.via
        if intent.description:
            self.content["description"] = self.clean(intent.description)
        if cwd := via.cwd or self.folder():
            self.content["cwd"] = self.clean(cwd)
        fields = self._tool_fields(intent.tool) if intent.tool else {}
        fields["trace_id"], fields["span_id"] = via.span or current_span()
        return ActionStarted(
            originator_id=intent.id,
            timestamp=clock.now(),
            run_id=self.scope.run_id,
            provenance="observed" if via.observed or via.observe_only else "enforced",
            observe_only=via.observe_only or None,
            causes=tuple(intent.causes) or None,
            depends_on=tuple(intent.depends_on) or None,
            compensates=via.compensates,
            source_key=via.source_key,
            content=self.content,
            **fields,
        )

    def _tool_fields(self, request: ToolRequest) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if request.tool_call_id:
            fields["tool_call_id"] = label(request.tool_call_id)
        if key := request.idempotency_key:
            fields["key_id"] = self.services.store.blind("key", self.scope.started.agent, key)
            self.content["idempotency_key"] = storable(key)
        if not hasattr(self, "tool"):
            fields["tool_id"] = self._label(request.tool_id) if isinstance(request.tool_id, str) else ""
            return fields
        tool = self.tool
        fields.update(tool_id=tool.id, action_class=tool.action_class, idempotent=tool.idempotent or None)
        fields.update(surface=tool.surface and label(tool.surface), server=tool.server and label(tool.server))
        if (self.scope.started.tools or {}).get(tool.id) != tool.digest:
            fields["tool_digest"] = tool.digest
        return fields


def _untouched(given: dict[str, Any], arguments: dict[str, Any]) -> bool:
    """Validation handed back the very same texts and numbers, as it mostly does, so they need no second walk."""
    if len(given) != len(arguments):
        return False
    for name, value in given.items():
        if type(value) in (dict, list) or arguments.get(name, given) is not value:
            return False
    return True


def _showable(value: object) -> object:
    try:
        snapshot(value, validated=True)
    except NotStorableError:
        return preview(value)
    return value
