"""Ledgers for the viewer to show."""

from types import SimpleNamespace

from ledger import Decision, Ledger, ToolContext, ToolError, tool

MARKUP = (
    "</text></title></svg></pre></textarea></style>\"'><img/class='pwned'/src='x'/onerror=window.pwned=1>"
    "<script>window.pwned=1</script>{{7*7}}"
)


class Desk:
    """Small refunds are allowed, large ones asked about, and deleting is denied."""

    def __init__(self):
        self.refunded = []

    def decide(self, request):
        if request.tool_id == "delete_account":
            return Decision.deny("forbidden", rule="no-deletes", message="accounts are closed by a person")
        if request.tool_id == "refund" and request.input["amount"] > 100:
            return Decision.ask(rule="large-refunds", message="refunds over 100 need a second pair of eyes")
        return Decision.allow(rule="routine")

    def open(self, location):
        @tool(action_class="read", surface="orders", target="order")
        def find_order(order: str, size: int = 1) -> dict:
            return {"order": order, "state": "shipped" * size}

        @tool(action_class="write", surface="payments", target="order")
        def refund(order: str, amount: int, note: str = "") -> str:
            self.refunded.append(amount)
            return f"refunded {amount}"

        @tool(action_class="write", surface="mail", target="to")
        def send_mail(to: str) -> None:
            raise ToolError("smtp_lost", "the connection dropped after DATA")

        @tool(action_class="delete", surface="accounts", target="account")
        def delete_account(account: str) -> None: ...

        return Ledger(location, tools=[find_order, refund, send_mail, delete_account], policy=self)


def support(ledger):
    """A good run, then one of the same task with a denial, a doubt, a request and a child."""
    setup = {"agent": "support", "task": "Refund order 1042", "task_key": "refund"}
    with ledger.run(**setup, agent_version="1") as good:
        good.execute("find_order", {"order": "1042"})
        good.execute("refund", {"order": "1042", "amount": 40})
        good.check("balance matches", "passed")
    with ledger.run(**setup, agent_version="2", subjects=["customer-7"]) as run:
        goal = run.goal("Make the customer whole")
        found = run.execute("find_order", {"order": "1042"}, causes=[goal])
        step = goal.reasoning("The parcel was lost, so all of it is owed").decision("Refund it and say so")
        asked = run.execute("refund", {"order": "1042", "amount": 400}, causes=[step, found])
        doubted = run.execute("send_mail", {"to": "customer@example.com"}, causes=[step])
        with ledger.run(agent="cleaner", task="Close the account", parent=run) as child:
            denied = child.execute("delete_account", {"account": "A-7"})
        run.check("balance matches", "failed", detail="400 is not yet paid", causes=[step])
    calls = {"found": found, "asked": asked, "doubted": doubted, "denied": denied}
    return SimpleNamespace(good=good.id, run=run.id, **{name: result.action_id for name, result in calls.items()})


def long_run(ledger, calls):
    with ledger.run(agent="batch", task="Reconcile every order", task_key="reconcile") as run:
        goal = run.goal("Reconcile every order")
        for number in range(1, calls + 1):
            if number % 117 == 0:
                run.execute("delete_account", {"account": f"A-{number}"}, causes=[goal])
            elif number % 5 == 0:
                run.execute("refund", {"order": f"order-{number}", "amount": 5}, causes=[goal])
            else:
                run.execute("find_order", {"order": f"order-{number}"}, causes=[goal])
    return run.id


def hostile(location):
    """Markup in every field that takes text. Returns the runs, the calls, and the names of the fields."""
    fields = set()

    def text(field):
        fields.add(field)
        return f"[{field}]{MARKUP}"

    class Policy:
        def decide(self, request):
            verdict = request.input["verdict"]
            return Decision(verdict, text("reason"), rule=text("rule"), message=text("message"))

    @tool(id=text("tool"), server=text("server"), surface=text("surface"), action_class="write", target="target")
    def act(verdict: str, target: str, extra: dict, fail: bool, context: ToolContext) -> str:
        if fail:
            raise ToolError(text("code"), text("error"))
        context.state_change(text("change"), text("changed"))
        context.artifact(text("artifact"), uri="javascript:" + text("uri"))
        return text("output")

    runs, calls = [], []
    with Ledger(location, tools=[act], policy=Policy()) as ledger:

        def call(run, verdict, fail=False, **options):
            given = {"verdict": verdict, "target": text("target"), "extra": {text("key"): text("value")}, "fail": fail}
            calls.append(run.execute(act.id, given, **options).action_id)
            return calls[-1]

        setup = {"agent": text("agent"), "task": text("task"), "task_key": text("task-key"), "scope": text("scope")}
        with ledger.run(**setup) as good:
            call(good, "allow")
        with ledger.run(**setup, agent_version=text("version")) as run:
            step = run.goal(text("goal")).reasoning(text("reasoning")).decision(text("decision"))
            call(run, "deny", causes=[step], description=text("description"), tool_call_id=text("call-id"))
            call(run, "allow", causes=[step])
            call(run, "ask", idempotency_key=text("idempotency"))
            call(run, "allow", fail=True)
            ledger.approve(call(run, "ask"), by=text("approver"), reason=text("approval"))
            ledger.reject(call(run, "ask"), by=text("rejecter"), reason=text("rejection"))
            ledger.resolve(
                call(run, "allow", fail=True), effect="applied", by=text("resolver"), evidence=text("evidence")
            )
            calls.append(run.execute(text("missing-tool"), {}).action_id)
            with ledger.run(agent=text("child"), task=text("child-task"), parent=run) as child:
                call(child, "allow")
            with run.action(text("action")) as action:
                calls.append(action.id)
            run.check(text("check"), "failed", detail=text("detail"))
            ledger.evaluate(run.id, by=text("evaluator"), note=text("note"), attributed_to=step)
            run.finish("failed", message=text("ending"))
        runs += (good.id, run.id, child.id)
    return runs, calls, fields
