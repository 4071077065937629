"""A coding agent's session, recorded as an import records one."""

from collections import Counter

from ledger import _clock as clock
from ledger._domain.result import Failure, Outcome
from ledger._gate.batch import Batch
from ledger._gate.commands import ImportedCall, ImportedRun

DONE = Outcome(status="succeeded", effect="applied")
FAILED = Outcome(status="failed", effect="unknown", failure=Failure("execution_failed", "exit 1", "tool"), seen=True)
LOST = FAILED._replace(seen=False)
REFUSED = Outcome(status="denied", effect="none", failure=Failure("authorization_denied", "no", "authorization"))
PASSING, FAILING = "===== 3 passed in 0.12s =====", "===== 1 failed, 2 passed in 0.12s ====="


class Session:
    def __init__(self, ledger, parent=None, agent="coder"):
        self._batch, self.id = Batch(ledger._gate, Counter()), clock.new_id()
        run = ImportedRun(self.id, clock.new_id(), clock.now(), agent, parent_run_id=parent and parent.id)
        self._batch.start_run(run._replace(content={"task": "Mend the build"}))
        self._batch.commit()

    def bash(self, command, outcome=DONE, output=""):
        return self._call("Bash", "execute", "shell", command, outcome, output)

    def edit(self, path, outcome=DONE):
        return self._call("Edit", "write", "files", path, outcome, "")

    def correct(self, action_id, outcome, output=""):
        self._batch.correct(action_id, outcome, {"output": output})
        self._batch.commit()

    def link(self, action_id, same_as):
        self._batch.link(action_id, same_as)
        self._batch.commit()

    def finish(self):
        self._batch.finish_run(self.id, "completed", clock.now())
        self._batch.commit()

    def _call(self, tool, action_class, surface, target, outcome, output):
        content = {"input": {"it": target}, "targets": [target], "cwd": "/repo"}
        call = ImportedCall(self.id, clock.new_id(), clock.now(), tool, action_class, surface, content=content)
        action_id = self._batch.begin(call, bash=surface == "shell")
        self._batch.settle(action_id, outcome and outcome._replace(source_time=clock.now()), {"output": output})
        self._batch.commit()
        return action_id
