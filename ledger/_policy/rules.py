"""A policy file: deny beats ask, ask beats allow, and what nothing matches is denied."""

import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from ledger._errors import ConfigurationError
from ledger._policy.judging import NO_GAPS, Gaps
from ledger._policy.protocol import STRICTEST_FIRST, Decision, PolicyRequest, ToolFacts
from ledger._policy.rule import SANDBOX_WORDS, Finding, Rule, matches
from ledger._policy.rules_file import RulesFile, parse
from ledger._policy.toml_file import read_text, suggestion

if TYPE_CHECKING:
    from ledger._policy.limit import Share

_REASONS = {"allow": "rule_allowed", "ask": "approval_required", "deny": "rule_denied"}
_ANCHORS = "\n# Folders as loaded: "
_HOME = re.compile(r"(?<!\S)[\x22\x27]?(~|\$HOME|\$\{HOME\})(/|\s|$)")


class Rules:
    """The rules of one TOML file, as they were when `Rules.load` read it."""

    _file: RulesFile
    _path: str | None
    """The absolute path of its file, unless it was restored from text."""
    text: str
    """What the ledger keeps: the file, and a last line that says where its relative folders were."""

    def __init__(self, *_: object, **__: object) -> None:
        raise ConfigurationError("rules come from a file: call Rules.load(path)")

    @classmethod
    def _of(cls, file: RulesFile, text: str, path: str | None = None) -> Self:
        rules = cls.__new__(cls)
        rules._file, rules.text, rules._path = file, text, path
        return rules

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises `ConfigurationError`, with the place and the cause, unless all of the file is understood."""
        name = os.fspath(path)
        text, home = read_text(name, "policy file"), os.path.dirname(os.path.abspath(name))
        anchors: dict[str, str] = {}

        def anchor(folder: str) -> str:
            if (expanded := os.path.expanduser(folder)).startswith("~"):
                raise ConfigurationError(f"{folder!r} starts at a home folder that is not known here; write the path")
            return anchors.setdefault(folder, os.path.join(home, expanded))

        file = parse(text, name, anchor)
        return cls._of(file, f"{text}{_ANCHORS}{json.dumps(anchors)}\n" if anchors else text, os.path.abspath(name))

    def __repr__(self) -> str:
        return f"<Rules {self._file.name}>"

    def decide(self, request: PolicyRequest) -> Decision:
        file = self._file
        judged = findings(self, request)
        decisions = {agent: _decision(agent, request, found) for agent, found in judged.items()}
        agent = min(decisions, key=lambda agent: STRICTEST_FIRST.index(decisions[agent].verdict))
        decision = decisions[agent]
        if agent != request.agent:
            message = f"this run may do only what its ancestor {agent!r} may: {decision.message}"
            decision = replace(decision, reason="confined", message=message)
        own = [limit for glob, limit in file.tool_timeouts_ms.items() if matches(request.tool_id, [glob])]
        return replace(
            decision,
            timeout_ms=min(own, default=file.timeout_ms),
            max_calls=file.max_calls,
            approval_ttl_ms=file.approval_ttl_ms,
            ask_on_repeat=file.ask_on_repeat,
            _demands=tuple(share.demand for share in shares(self, request)) if file.limits else (),
            _approvers=_approvers(judged) if decision.verdict == "ask" else (),
            _waivable=decision.verdict == "ask" and _allows_but_for(file, decision.rule, request),
        )

    def _check_tools(self, tools: Mapping[str, ToolFacts]) -> None:
        """Refuse a `when` that reads a field which the rule's tools do not have, and log what is merely suspect."""
        limits = {limit.rule.id: limit for limit in self._file.limits}
        for key, rule in _expressions(self._file):
            from ledger._policy.fields import misfit

            limit = limits.get(rule.id)
            covered = {name: facts for name, facts in tools.items() if not limit or limit.covers(facts.action_class)}
            if problem := misfit(rule, covered, limit.rule.when if limit else None):
                raise ConfigurationError(f"{rule.place}: {problem.replace('`when`', f'`{key}`')}")
        for warning in warnings_of(self, tools):
            import logging

            logging.getLogger("ledger").warning("%s", warning)


def warnings_of(rules: Rules, tools: Collection[str] = ()) -> Iterator[str]:
    """What is probably a mistake. With no tools, as under a hook or a proxy, any name may be right."""
    for key, rule in _expressions(rules._file):
        for problem in rule.when.warnings() if rule.when else ():
            yield f"{rule.place}: {problem.replace('`when`', f'`{key}`')}"
    for rule in (*rules._file.rules, *(limit.rule for limit in rules._file.limits)):
        for glob in rule.globs.get("tools", ()) if tools else ():
            if not any(matches(tool, [glob]) for tool in tools):
                yield f"{rule.place}: {glob!r} matches no tool of this ledger{suggestion(glob, tools)}"


def warnings_for_a_server(rules: Rules) -> Iterator[str]:
    """`~` and a relative folder mean the server's own. A folder in its home would protect nothing, so that raises."""
    tables = tomllib.loads(rules.text)
    for kind in ("rule", "limit"):
        for table in tables.get(kind, ()):
            place = f"{rules._file.name}, {kind} {table['id']!r}"
            for folder in table.get("under", ()):
                if folder.startswith("~"):
                    raise ConfigurationError(
                        f"{place}: {folder!r} would be in the server's home; write the path on the agent's machine"
                    )
                if not os.path.isabs(folder):
                    yield f"{place}: {folder!r} is taken from the policy's folder here, not from the agent's"
            for pattern in filter(_HOME.search, table.get("commands", ())):
                yield f"{place}: {pattern!r} misses a command that spells out the agent's home; add that path too"


def _expressions(file: RulesFile) -> Iterator[tuple[str, Rule]]:
    """Each expression by its key, as the `when` of the rule or limit that has it."""
    yield from (("when", rule) for rule in (*file.rules, *(limit.rule for limit in file.limits)) if rule.when)
    for limit in file.limits:
        given: dict[str, Any] = {"sum": limit.sum, "per": limit.per}
        yield from ((key, limit.rule._replace(when=expression)) for key, expression in given.items() if expression)


def restore(text: str, name: str) -> Rules:
    """The rules whose `text` this was, wherever their file is now."""

    def anchor(folder: str) -> str:
        try:
            return str(json.loads(text.rpartition(_ANCHORS)[2])[folder])
        except (ValueError, LookupError, TypeError):
            raise ConfigurationError(f"the record does not say where the folder {folder!r} was") from None

    return Rules._of(parse(text, name, anchor), text)


def trusts(rules: Rules, server: str | None) -> bool:
    """Whether what this MCP server says of its own tools may be believed."""
    return server is not None and matches(server, rules._file.trusted_servers)


def contents(rules: Rules) -> RulesFile:
    return rules._file


def findings(rules: Rules, request: PolicyRequest, gaps: Gaps = NO_GAPS) -> dict[str, list[Finding]]:
    """What each rule makes of the call: for its own agent, then for each ancestor that confines it."""
    file = rules._file
    return {agent: [rule.judge(call, gaps) for rule in file.rules] for agent, call in _as_each(file, request).items()}


def _as_each(file: RulesFile, request: PolicyRequest) -> dict[str, PolicyRequest]:
    asked = {request.agent: request}
    for index, agent in enumerate(request.ancestors if file.confine_children else ()):
        asked.setdefault(agent, replace(request, agent=agent, ancestors=request.ancestors[index + 1 :]))
    return asked


def shares(rules: Rules, request: PolicyRequest, gaps: Gaps = NO_GAPS) -> list["Share"]:
    """What the call asks of each budget. A confined child spends from its ancestors' budgets too."""
    found: dict[str, Share] = {}
    for limit in rules._file.limits:
        for call in _as_each(rules._file, request).values():
            if share := limit.share(call, gaps):
                first = found.setdefault(share.demand.budget, share)
                found[share.demand.budget] = first if first.applies else share
    return list(found.values())


def _decision(agent: str, request: PolicyRequest, found: list[Finding]) -> Decision:
    if applying := [finding for finding in found if finding.applies]:
        winner = min(applying, key=lambda finding: (STRICTEST_FIRST.index(finding.rule.decision), finding.failed))
        rule = winner.rule
        if winner.failed:
            return Decision(rule.decision, "rule_error", rule=rule.id, message=f"{_message(rule)}, as its {winner.why}")
        return Decision(rule.decision, _REASONS[rule.decision], rule=rule.id, message=_message(rule))
    near = [finding for finding in found if finding.rule.decision == "allow" and _is_for(finding.rule, agent, request)]
    hints = "".join(f"; in rule {finding.rule.id!r}, {finding.why}" for finding in near[:3])
    message = f"no rule allows this call of {request.tool_id!r} by {agent!r}{hints}"
    return Decision.deny("no_matching_rule", message=message)


def approving_groups(policy: object) -> set[str]:
    """The groups that its rules name among their approvers."""
    named = (entry for rule in policy._file.rules for entry in rule.approvers) if isinstance(policy, Rules) else ()
    return {entry.removeprefix("group:") for entry in named if entry.startswith("group:")}


def _approvers(judged: Mapping[str, list[Finding]]) -> tuple[tuple[str, ...], ...]:
    """Of every rule that asks, so that a rule which names nobody cannot hide one that does."""
    applying = (finding.rule for found in judged.values() for finding in found if finding.applies)
    return tuple(dict.fromkeys(rule.approvers for rule in applying if rule.approvers))


def _allows_but_for(file: RulesFile, rule_id: str | None, request: PolicyRequest) -> bool:
    """Whether the call would be allowed if this rule allowed. A rule that asks about `push` also catches `push; rm`."""
    rules = [rule._replace(decision="allow") if rule.id == rule_id else rule for rule in file.rules]
    return all(
        _decision(agent, request, [rule.judge(call) for rule in rules]).verdict == "allow"
        for agent, call in _as_each(file, request).items()
    )


def _is_for(rule: Rule, agent: str, request: PolicyRequest) -> bool:
    return rule.excluded_by(agents=agent, tools=request.tool_id) is None


def _message(rule: Rule) -> str | None:
    if rule.message or rule.decision == "allow":
        return rule.message
    words = f"rule {rule.id!r} {'denies this call' if rule.decision == 'deny' else 'asks for approval'}"
    return words if rule.sandbox is None else f"{words} {SANDBOX_WORDS[rule.sandbox]}"
