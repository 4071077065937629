"""Who did something, and whether a server took that name from a credential."""

from ledger._domain.event import Event
from projections._history.fold import text


def actor_of(event: Event) -> str | None:
    return text(event, "evaluator" if event.type == "evaluation.recorded" else "by")


def authenticated(event: Event | None) -> bool | None:
    """None if it names nobody, or its content is gone."""
    if event is None or event.erased or actor_of(event) is None:
        return None
    return bool(event.said("authenticated"))


def who(name: str | None, is_authenticated: bool | None) -> str | None:
    """The name as people read it. One that was only typed cannot pass for one that was checked."""
    if name and (is_authenticated or "authenticated" in name.casefold()):
        return f"{name} ({'' if is_authenticated else 'not '}authenticated)"
    return name
