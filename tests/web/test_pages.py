"""What pages and the API say, also of records that are long, odd or gone."""

import json
import re
from html import unescape
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import projections
from ledger._cli.app import run as command
from ledger._server.server import ROUTES
from projections._chain.nodes import ChainNode
from projections._html.pictures import graph
from projections._html.wording import as_json, duration, exact
from tests.support import CORPUS, ROOT, needs_corpus
from tests.web.scenes import long_run


def words(answer):
    assert answer.status_code == 200, answer.text
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def test_the_api_gives_what_the_commands_give(viewer, scene, sqlite_path, capsys):
    pairs = {
        "runs": ["runs"],
        "runs?agent=support&limit=1": ["runs", "--agent", "support", "--limit", "1"],
        "runs/last": ["receipt", "last"],
        "runs/last/timeline": ["timeline", "last"],
        "runs/last/diff": ["diff", "last"],
        "runs/last/events": ["events", "--run", "last"],
        "runs/last/events?after=3&limit=2": ["events", "--run", "last", "--after", "3", "--limit", "2"],
        f"chain/{scene.asked}": ["chain", scene.asked],
        "approvals": ["approvals"],
        "doubts": ["doubts"],
        "metrics?tool=refund": ["metrics", "--tool", "refund"],
    }

    for path, arguments in pairs.items():
        assert command([*arguments, "--json", "--db", sqlite_path]) in (0, 1)
        assert viewer.get(f"/api/{path}").json() == json.loads(capsys.readouterr().out), path
    assert viewer.get("/api/runs", "POST", data={}).status_code == 405


def test_metrics_are_a_page_and_a_scrape(viewer, scene):
    samples = [s for family in text_string_to_metric_families(viewer.get("/metrics").text) for s in family.samples]

    assert [s.value for s in samples if s.labels == {"tool": "delete_account", "status": "denied"}] == [1]
    page = words(viewer.get("/metrics/overview"))
    assert "Most denied tools denials delete_account 1" in page and "Succeeded 3 attempts" in page
    assert "Goals achieved None was judged" in page


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/runs/ffffffff", 404, "no run with the id"),
        ("/api/calls/nothing", 404, "no action with the id"),
        ("/?since=yesterday", 400, "is not a time"),
        ("/?status=fine", 400, "status is one of"),
        ("/api/runs?agnet=support", 400, "unknown parameter 'agnet'; this route takes search, agent"),
        ("/metrics?agent=a&agent=b", 400, "agent is given more than once"),
        ("/?agent=%00", 400, "NUL"),
        ("/runs/last?page=two", 400, "whole number"),
        ("/runs/last/diff?other=ffffffff", 404, "no run with the id"),
    ],
)
def test_a_bad_request_is_told_the_cause(viewer, scene, path, status, cause):
    answer = viewer.get(path)

    assert (answer.status_code, cause in answer.text) == (status, True)


def test_an_empty_ledger_and_an_empty_run_have_pages(viewer, ledger):
    assert "No runs yet" in words(viewer.get("/"))
    assert "No call with a recorded time" in words(viewer.get("/metrics/overview"))

    ledger.run(agent="idle")

    assert "0 of 1 event sealed" in words(viewer.get("/runs/last"))
    assert "Nothing to compare with" in words(viewer.get("/runs/last/diff"))


def test_a_calls_page_leads_to_its_own_card_in_the_inbox(viewer, scene):
    link = re.search(r'href="([^"]+)">Open in the inbox', viewer.get(f"/calls/{scene.doubted}").text)[1]

    assert re.findall(r'id="card-([^"]+)"', viewer.get(link).text) == [scene.doubted]
    assert f"card-{scene.doubted}" in viewer.get(f"/inbox?only={scene.doubted[-8:]}").text


def test_the_inbox_shows_all_of_an_input_and_what_cannot_be_seen(viewer, ledger):
    note = "pay\u202e001\u200b\x1b[2K\U000e0041\u3164 " + "long " * 12_000 + "the end"
    ledger.run(agent="support", task="\u202eevil").execute("refund", {"order": "1\u2066", "amount": 500, "note": note})

    page = viewer.get("/inbox").text

    shown = re.search(r"<pre>(.*?)</pre>", page, re.S)[1]
    assert json.loads(unescape(re.sub("</?mark>", "", shown)))["note"] == note
    assert "pay<mark>\\u202e</mark>001<mark>\\u200b</mark>" in shown and "cannot be seen" in page
    assert not re.search("[\u202e\u200b\u2066\x1b\u3164\U000e0041]", page)


@given(st.text())
def test_exact_text_is_printable_and_reads_back_as_the_same_value(text):
    shown = re.sub("</?mark>", "", exact(as_json(text)))

    assert shown.isprintable()
    assert json.loads(unescape(shown)) == text


def test_a_huge_output_is_cut_on_the_page_and_whole_in_the_api(viewer, ledger):
    result = ledger.run(agent="support").execute("find_order", {"order": "1", "size": 8_000})

    page = viewer.get(f"/calls/{result.action_id}")

    assert "This is the first 20,000 of 56,0" in words(page) and len(page.text) < 40_000
    assert viewer.get(f"/api/calls/{result.action_id}").json()["output"] == result.output


def test_erased_content_leaves_every_page_at_once(viewer, scene, ledger):
    ledger.reject(scene.asked, by="dana")
    ledger.resolve(scene.doubted, effect="none", by="dana")
    paths = ["/", "/runs/last", "/runs/last/diff", f"/calls/{scene.doubted}", f"/calls/{scene.asked}"]
    assert "customer@example.com" in words(viewer.get("/runs/last"))

    ledger.erase(subject="customer-7", reason="asked", by="dana")

    for path in paths:
        page = words(viewer.get(path))
        assert "[erased]" in page and "customer@example.com" not in page, path
    assert re.search("content was erased at .{19} by dana", words(viewer.get("/runs/last")))
    assert "was erased" not in words(viewer.get(f"/runs/{scene.good}"))


def test_the_list_is_paged_with_its_filter(viewer, ledger):
    made = [ledger.run(agent=f"agent-{number % 2}").id for number in range(104)]

    first = viewer.get("/?agent=agent-0").text
    second = viewer.get("/" + unescape(re.search(r'rel="next" href="([^"]+)"', first)[1])).text

    assert re.findall(r'id="run-([^"]+)"', first + second) == made[::2][::-1]
    assert 'rel="next"' not in second


@pytest.mark.parametrize("read_only", [False, True])
def test_a_row_shows_the_trouble_of_descendants_that_are_not_listed(serve, ledger, sqlite_path, read_only):
    with ledger.run(agent="lead") as root, ledger.run(agent="child", parent=root) as child:
        child.execute("delete_account", {"account": "A-1"})
        with ledger.run(agent="grandchild", parent=child) as grandchild:
            grandchild.execute("delete_account", {"account": "A-2"})
            grandchild.execute("send_mail", {"to": "customer@example.com"})
    with ledger.run(agent="calm") as calm, ledger.run(agent="child", parent=calm) as child:
        child.execute("find_order", {"order": "1"})
    viewer = serve(sqlite_path, read_only)

    assert "In child runs: 2 denied 1 failed 1 in doubt" in words(viewer.get("/?agent=lead"))
    assert "In child runs" not in words(viewer.get("/?agent=calm"))


def test_a_doubt_and_a_failed_check_are_not_folded_away(viewer, ledger):
    with ledger.run(agent="support") as run:
        for number in range(7):
            run.execute("refund", {"order": str(number), "amount": 5})
            run.check(f"check {number}", "passed")
        run.execute("send_mail", {"to": "customer@example.com"})
        run.check("the last one", "failed")

    page = words(viewer.get("/runs/last"))

    assert "What changed 8 customer@example.com" in page and "What was checked 8 the last one" in page


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_run_of_5000_calls_is_condensed_and_says_so(viewer, ledger):
    run_id = long_run(ledger, 5000)

    last, denied = viewer.get(f"/runs/{run_id}?page=50"), viewer.get(f"/runs/{run_id}?show=denied")

    for said in ("5,000 calls condensed", "only 100 of the 5,000 calls", "4,901–5,000 of 5,000 calls", "order-5000"):  # noqa: RUF001
        assert said in words(last)
    assert (last.text.count('id="row-'), denied.text.count('id="row-')) == (100, 42)
    assert len(last.text) < 500_000


def test_an_imported_run_with_no_times_is_drawn_in_order(serve, sqlite_path, tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Look it up"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
    ]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    assert command(["import", str(tmp_path / "chat.json"), "--db", sqlite_path]) == 0

    page = words(serve(sqlite_path).get("/runs/last"))

    for said in ("No time recorded", "1 call imported", "drawn in order", "no proof that they happened"):
        assert said in page
    assert "No approval was recorded" in page and "no declared class counts as a write (1 here)" in page
    assert not re.search(r"\d\d:\d\d", page)


def test_the_manual_lists_every_route_that_reads_with_its_parameters():
    rows = re.findall(r"^\| (`/.*?)\|.*\|(.*)\|$", (ROOT / "docs/reference/routes.md").read_text(), re.M)

    listed = {path: re.findall("`(.*?)`", names) for paths, names in rows for path in re.findall("`(.*?)`", paths)}

    public = (route for route in ROUTES if "GET" in route.methods and not route.path.startswith("/_"))
    assert listed == {re.sub(r"\{(\w+)\}", lambda id: id[1].upper(), one.path): list(one.parameters) for one in public}


@needs_corpus
def test_the_runs_of_the_corpus_have_pages(serve, sqlite_path):
    folders = [str(CORPUS / name) for name in ("atif", "claude-code", "codex", "openai-chat", "otlp")]
    assert command(["import", *folders, "--db", sqlite_path]) == 0
    viewer, runs = serve(sqlite_path), projections.runs(sqlite_path)

    for run in [run for index, run in enumerate(runs) if run.started_at or index % 20 == 0]:
        assert run.run_id in words(viewer.get(f"/runs/{run.run_id}"))
    assert "Effect unknown" in words(viewer.get("/inbox"))


@given(st.lists(st.lists(st.integers(0, 40), max_size=3), min_size=1, max_size=25), st.booleans())
def test_the_graph_draws_each_cause_and_no_box_on_another(picks, narrow):
    causes = [sorted({str(pick % index) for pick in own}) if index else [] for index, own in enumerate(picks)]
    same = {"kind": "decision", "summary": "", "run_id": "r", "agent": "a", "provenance": "enforced", "time": None}

    drawn = graph.draw(
        [ChainNode(id=str(n), causes=own, position=n, **same) for n, own in enumerate(causes)], narrow=narrow
    )

    assert len(drawn.edges) == sum(map(len, causes))
    assert all(box.x + graph.WIDTH <= drawn.width and box.y + graph.HEIGHT <= drawn.height for box in drawn.boxes)
    for one, other in combinations(drawn.boxes, 2):
        assert abs(one.x - other.x) > graph.WIDTH or abs(one.y - other.y) > graph.HEIGHT


@pytest.mark.parametrize(
    ("milliseconds", "shown"),
    [(0.04, "<0.1 ms"), (2.54, "2.5 ms"), (100, "100 ms"), (999.7, "1 s"), (150_000, "2.5 min"), (3e8, "3 d")],
)
def test_durations_read_in_a_fitting_unit(milliseconds, shown):
    assert duration(milliseconds) == shown.replace(" ", "\u00a0")
