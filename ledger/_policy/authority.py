"""The policies of one ledger, asked together. Everything here fails closed."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ledger._domain.text import describe, storable
from ledger._errors import ConfigurationError
from ledger._policy.protocol import STRICTEST_FIRST, Decision, Policy, PolicyRequest, ToolFacts

_NO_POLICY = Decision.deny("no_policy", message="this ledger has no policy, so every call is denied")


class Authority:
    """Deny beats ask and ask beats allow; of each limit, the lowest holds. With no policy, all is denied."""

    def __init__(self, policy: Policy | Sequence[Policy] | None) -> None:
        given: Sequence[Any] = policy if isinstance(policy, list | tuple) else [] if policy is None else [policy]
        self._policies: list[Policy] = list(given)
        for member in self._policies:
            if not callable(getattr(member, "decide", None)):
                raise ConfigurationError(
                    f"a policy needs a decide(request) method, which {type(member).__name__} lacks; "
                    "use Grants({...}) or Rules.load(path)"
                )
        texts = [_text(member) for member in self._policies]
        self.texts: dict[str, str] = {text_digest(text): text for text in texts}
        """By digest: each policy's text, and for several policies the list of their digests."""
        if len(texts) > 1:
            texts = [json.dumps({"all_of": list(self.texts)})]
            self.texts[text_digest(texts[0])] = texts[0]
        self.digest = text_digest(texts[0]) if texts else None

    def check_tools(self, facts: Callable[[], Mapping[str, ToolFacts]]) -> None:
        for member in self._policies:
            if check := getattr(member, "_check_tools", None):
                check(facts())

    def decide(self, request: PolicyRequest) -> Decision:
        if len(self._policies) < 2:
            return _ask(self._policies[0], request) if self._policies else _NO_POLICY
        # Each gets its own input, so that none can change what the next one sees.
        decisions = [_ask(member, replace(request, input=deepcopy(request.input))) for member in self._policies]
        return replace(
            min(decisions, key=lambda decision: (STRICTEST_FIRST.index(decision.verdict), decision.rule is None)),
            timeout_ms=min(filter(None, (decision.timeout_ms for decision in decisions)), default=None),
            max_calls=min(filter(None, (decision.max_calls for decision in decisions)), default=None),
            approval_ttl_ms=min(filter(None, (decision.approval_ttl_ms for decision in decisions)), default=None),
            ask_on_repeat=any(decision.ask_on_repeat for decision in decisions),
            _demands=tuple(demand for decision in decisions for demand in decision._demands),
            _approvers=tuple(named for decision in decisions for named in decision._approvers),
            _waivable=[decision._waivable for decision in decisions if decision.verdict != "allow"] == [True],
        )


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _text(policy: object) -> str:
    text = getattr(policy, "text", None)
    if isinstance(text, str):
        return storable(text)
    return json.dumps({"python": f"{type(policy).__module__}.{type(policy).__qualname__}"})


def _ask(policy: Policy, request: PolicyRequest) -> Decision:
    try:
        decision = policy.decide(request)
    except (Exception, SystemExit) as error:
        return Decision.deny("policy_error", message=f"the policy raised {describe(error)}")
    if isinstance(decision, Decision):
        return decision
    return Decision.deny("policy_error", message=f"the policy returned {type(decision).__name__}, not a Decision")
