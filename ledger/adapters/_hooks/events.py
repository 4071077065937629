"""What each hook event does to the ledger."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING

from ledger._content.redaction import Redactor
from ledger._errors import LedgerError, StoreBusyError
from ledger._executor.executor import Executor
from ledger._gate.gate import Gate
from ledger._policy.authority import Authority
from ledger._runtime import run_sync
from ledger._store import Store
from ledger._tools.tool import DEFAULT_TIMEOUT_MS, Registry
from ledger.adapters._hooks.flags import Flags, UsageError
from ledger.adapters._hooks.payload import AFTER_CALL, BEFORE_CALL, TURN_ENDS, Payload
from ledger.adapters._hooks.session import AgentSession

if TYPE_CHECKING:
    from ledger._policy.protocol import Policy

_SEAL_WAIT_SECONDS = 5


def handle(flags: Flags, payload: Payload) -> str | None:
    """Record the event. Text is the reason why the call must not run."""
    policy, trouble = None, None
    try:
        policy = _policy(flags, payload)
    except (LedgerError, OSError, ImportError) as error:
        if payload.event == BEFORE_CALL and not flags.observe:
            raise
        trouble = error  # What happens anyway is recorded first.
    with closing(Store(flags.db, "create")) as store:
        if not store.head():
            _greet_new_ledger(flags.db)
        executor = Executor(Gate(store, Authority(policy), Redactor()), Registry((), DEFAULT_TIMEOUT_MS, None))
        reason = run_sync(_record(AgentSession(executor, flags, payload), flags, payload))
        if payload.event in (*TURN_ENDS, "SessionEnd"):
            _seal(store)
    if trouble:
        raise trouble
    return reason


def _greet_new_ledger(db: str) -> None:
    """The signer must see a new ledger empty, to know it for a fresh start. Opening a `Ledger` sees to that."""
    from ledger._api.ledger import Ledger

    Ledger(db, seal=False).close()


def _seal(store: Store) -> None:
    """A refusal is raised, because the agents show a hook's words only if it fails."""
    from ledger._proof.sealer import Sealer  # Too slow to import for every call.

    with suppress(StoreBusyError):  # Another process is sealing, and the next turn seals what that leaves.
        Sealer(store, wait=_SEAL_WAIT_SECONDS).seal_if_signer()


def _policy(flags: Flags, payload: Payload) -> "Policy | None":
    if flags.policy:
        from ledger._policy.rules import Rules

        return Rules.load(flags.policy)
    if payload.event == BEFORE_CALL and not flags.observe:
        raise UsageError("give --policy FILE to enforce a policy, or --observe to record only")
    return None


async def _record(session: AgentSession, flags: Flags, payload: Payload) -> str | None:
    if payload.event == BEFORE_CALL:
        from ledger.adapters._hooks.before import before_call

        return await before_call(session, payload, observe=flags.observe)
    if payload.event in AFTER_CALL:
        from ledger.adapters._hooks.after import after_call

        await after_call(session, payload)
    elif payload.event in ("UserPromptSubmit", "SubagentStart"):
        await session.run()
    elif payload.event == "SubagentStop":
        await session.end_subagent()
    elif payload.event == "SessionEnd":  # After the end of a mere turn, the same run goes on.
        await session.end()
    return None
