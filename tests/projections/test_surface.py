"""What `projections` offers for good: its signatures and its types."""

import inspect
import os
import re
from typing import get_args

import pytest
from pydantic import BaseModel

import projections
from ledger import ConfigurationError
from projections._view import View
from tests.exports.scene import record
from tests.projections.conftest import X

PUBLIC = {name: getattr(projections, name) for name in projections.__all__}
SUBJECTS = {"source", "run", "id", "target", "text", "path"}


def models_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from models_in(inner)


def test_only_what_a_function_reads_may_be_given_by_position():
    functions = [found for found in PUBLIC.values() if inspect.isfunction(found)]

    for function in functions:
        for parameter in inspect.signature(function).parameters.values():
            is_subject = parameter.name in SUBJECTS and parameter.default is parameter.empty
            assert is_subject or parameter.kind is parameter.KEYWORD_ONLY, (function.__name__, parameter.name)
    assert len(functions) > 10


def test_every_type_in_an_answer_can_be_imported_and_is_frozen():
    returned = (inspect.signature(found).return_annotation for found in PUBLIC.values() if inspect.isfunction(found))
    waiting, seen = [model for kind in returned for model in models_in(kind) if issubclass(model, View)], set()
    while waiting:
        seen.add(model := waiting.pop())
        model.model_rebuild()
        waiting += {inner for field in model.model_fields.values() for inner in models_in(field.annotation)} - seen

    assert seen == {found for found in PUBLIC.values() if inspect.isclass(found)} - {
        projections.Feed,
        projections.Bundle,
    }
    assert all(PUBLIC[model.__name__] is model and model.model_config["frozen"] for model in seen)


def test_prometheus_keeps_its_names_and_labels(open_ledger):
    text = projections.metrics(record(open_ledger).ledger).prometheus()

    samples = re.findall(r"^ledger_(\w+)(\S*) ", text, re.M)

    assert {" ".join([name, *re.findall(r'(\w+)="', labels)]) for name, labels in samples} >= {
        *("runs status", "actions_started_total", "actions_total status", "calls_in_doubt", "goals outcome"),
        *("action_errors_total error_code", "action_failures_total failure_layer"),
        *("tool_calls_started_total tool", "tool_calls_total status tool", "tool_calls_open status tool"),
        *("agent_calls_started_total agent", "agent_calls_total agent status", "agent_calls_open agent status"),
        *("tool_duration_seconds quantile tool", "agent_duration_seconds agent quantile"),
    }


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("runs", {"limit": "5"}),
        ("runs", {"limit": True}),
        ("events", {"after": -1}),
        ("events", {"types": [3]}),
        ("conduct", {"run": "last", "writes": 3}),
        ("conduct", {"run": "last", "allow": [None]}),
    ],
)
def test_an_option_of_the_wrong_kind_is_refused_by_name(ledger, name, options):
    with pytest.raises(ConfigurationError, match=f"^{list(options)[-1]} must be"):
        list(PUBLIC[name](ledger, **options))


def test_a_number_too_large_for_a_store_means_all_or_none(ledger):
    ledger.run(agent="a")

    assert (len(projections.runs(ledger, limit=2**70)), list(projections.events(ledger, after=2**70))) == (1, [])


def test_a_doubt_names_its_error_as_a_receipt_does_and_its_runner_by_host_and_pid(ledger):
    ledger.run(agent="a").execute("crash", X)

    (doubt,), (call,) = projections.doubts(ledger), projections.receipt(ledger, "last").tools

    assert (doubt.error_code, doubt.error_message) == (call.error_code, call.error_message)
    assert doubt.runner == f"{os.uname().nodename}:{os.getpid()}"


def test_episodes_take_the_filters_of_an_export(open_ledger):
    scene = record(open_ledger)

    def agents(**filters):
        return [episode.agent for episode in projections.episodes(scene.ledger, **filters)]

    assert agents(run=scene.run) == ["support", "helper"]
    assert agents(tool="refund") == agents(agent="support", since="2000-01-01") == ["support"]
    assert agents(until="2000-01-01") == []
