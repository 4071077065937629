"""Each framework leaves its whole conversation and what its model used."""

import pytest

import projections
from ledger import Ledger
from projections._history.conversation import Spoken, conversation
from projections._history.fold import load
from tests.adapters import scenario
from tests.adapters.frameworks.drivers import LangChainAsync, LangChainSync, OpenAIAgents, PydanticAI
from tests.support import AllowAll
from tests.support.serving import InProcess

READS = [(name, "read_note", {"path": f"{name}.txt"}) for name in "ab"]


def spoken(ledger, run_id):
    items = conversation(load(ledger._store, run_id))
    return [(one.role, one.text, len(one.calls)) if isinstance(one, Spoken) else one.started.tool_id for one in items]


@pytest.mark.parametrize("kind", [PydanticAI, OpenAIAgents, LangChainAsync, LangChainSync])
def test_messages_stand_in_order_with_their_calls_and_no_text_is_stored_twice(kind, open_ledger):
    ledger = open_ledger()

    run_id = kind(ledger, scenario.functions([]), [READS]).start().run_id

    assert spoken(ledger, run_id) == [
        ("user", scenario.TASK, 0),
        ("assistant", "Step 1.", 2),
        *["read_note"] * 2,
        ("assistant", "Done.", 0),
    ]
    assert str([event.content for event in ledger._store.run_events(run_id)]).count("Step 1.") == 1


@pytest.mark.parametrize("kind", [PydanticAI, OpenAIAgents, LangChainSync])
def test_they_can_be_turned_off(kind, sqlite_path):
    with Ledger(sqlite_path, policy=AllowAll(), messages=False) as ledger:
        run_id = kind(ledger, scenario.functions([]), [READS]).start().run_id

        kept = str([event.content for event in ledger._store.run_events(run_id)])
    assert [text in kept for text in (scenario.TASK, "Step 1.", "Done.")] == [True, False, False]


def test_a_server_turns_them_off_for_its_clients(sqlite_path, tmp_path):
    with InProcess(sqlite_path, scenario.policy_file(tmp_path), "--no-messages") as server:
        run_id = PydanticAI(server.ledger(scenario.AGENT), scenario.functions([]), [READS]).start().run_id

    with Ledger(sqlite_path) as ledger:
        kept = str([event.content for event in ledger._store.run_events(run_id)])
    assert [text in kept for text in (scenario.TASK, "a.txt", "Step 1.", "Done.")] == [True, True, False, False]


def with_pydantic_ai(ledger):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    from ledger.adapters.pydantic_ai import LedgerCapability

    used = RequestUsage(input_tokens=1000, cache_read_tokens=400, output_tokens=50)
    model = FunctionModel(lambda *_: ModelResponse([TextPart("Hello")], usage=used), model_name="gpt-4o")
    Agent(model, name="a", instructions="Be brief", capabilities=[LedgerCapability(ledger)]).run_sync("Hi")


def with_langchain(ledger):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from ledger.adapters.langchain import LedgerMiddleware

    used = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050, "input_token_details": {"cache_read": 400}}
    said = AIMessage("Hello", usage_metadata=used, response_metadata={"model_name": "gpt-4o"})
    model, middleware = GenericFakeChatModel(messages=iter([said])), [LedgerMiddleware(ledger, agent="a")]
    create_agent(model, system_prompt="Be brief", middleware=middleware).invoke({"messages": "Hi"})


def with_openai_agents(ledger):
    from agents import Agent, Runner, Usage
    from agents.testing import ModelStep, ScriptedModel, assistant_message

    from ledger.adapters.openai_agents import govern

    used = Usage(requests=1, input_tokens=1000, output_tokens=50)
    used.input_tokens_details.cached_tokens = 400
    model = ScriptedModel([ModelStep(output=[assistant_message("Hello")], usage=used)])
    model.model = "gpt-4o"
    Runner.run_sync(govern(Agent(name="a", instructions="Be brief", model=model), ledger), "Hi")


@pytest.mark.parametrize("greet", [with_pydantic_ai, with_langchain, with_openai_agents])
def test_the_system_prompt_and_the_usage_are_kept(greet, sqlite_path):
    with Ledger(sqlite_path, policy=AllowAll()) as ledger:
        greet(ledger)

        receipt = projections.receipt(ledger, "last")
        assert spoken(ledger, receipt.run_id) == [
            ("system", "Be brief", 0),
            ("user", "Hi", 0),
            ("assistant", "Hello", 0),
        ]
    usage = receipt.usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens, usage.cost) == (600, 400, 50, 0.0025)
