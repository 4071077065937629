"""Searching, metrics and the auditor's page, in real Chromium."""

import re
import threading
import zipfile
from urllib.parse import quote

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from markupsafe import escape
from playwright.sync_api import expect

import projections
from ledger import Ledger, Rules, tool
from ledger._server import site, slow
from ledger._store import Store
from projections._extract import Extract
from tests.support import eventually
from tests.support.serving import InThread
from tests.web.scenes import hostile, support

PAGES = "/search?q=1042 /files?path=1042 /metrics/overview /metrics/patterns /metrics/versions /metrics/budgets /audit"
LIMITED = """
[[rule]]
id = "all"
decision = "allow"
tools = ["pay"]

[[limit]]
id = "daily"
tools = ["pay"]
sum = "input.amount"
per = "input.customer"
max = 250
window = "1d"
"""


def test_one_box_reaches_the_very_call_or_message_and_a_file_has_its_page(desk, location, serve, visit):
    with desk.open(location) as ledger, ledger.run(agent="support", task="Help") as run:
        run.message("user", "Where is my teapot?")
        read = run.execute("find_order", {"order": "app/[id].tsx"})
        run.execute("find_order", {"order": "app/i.tsx"})
        run.execute("refund", {"order": "app/[id].tsx", "amount": 5, "note": "ORD-77123"})
        run.check("balance", "failed")
    page = visit((viewer := serve(location)).url, java_script_enabled=False)
    expect(page.locator("tbody tr")).to_contain_text([re.compile(r"Completed\s*1 failing check")])

    def find(text):
        page.goto(viewer.base)
        page.get_by_label("Search").fill(text)
        page.get_by_role("button", name="Filter").click()
        return page.locator("#hits a.title")

    find("ord-77123").click()
    expect(page.locator("h1")).to_contain_text("refund")
    find("teapot").click()
    expect(page.locator(":target")).to_contain_text("Where is my teapot?")
    find("app/[id].tsx")
    page.get_by_role("link", name="All that touched it").click()
    expect(page.locator("tbody a.title")).to_have_text(["refund", "find_order"])
    assert page.locator("tbody a.title").last.get_attribute("href") == f"/calls/{read.action_id}"


def test_metrics_count_every_failure_and_keep_their_filters(desk, location, serve, visit):
    with desk.open(location) as ledger:
        with ledger.run(agent="support") as run:
            run.execute("send_mail", {"to": "a"})
            run.execute("refund", {"order": "no amount"})
            run.execute("no_such_tool", {})
            run.execute("find_order", {"order": "1"})
            run.usage("gpt-4o", input_tokens=1_000_000)
        ledger.run(agent="other").execute("find_order", {"order": "1"})
    page = visit((viewer := serve(location)).url)

    page.goto(f"{viewer.base}/metrics/overview?since=24h")
    expect(page.locator("#tile-failed dd")).to_have_text("3 60%")
    assert projections.metrics(location).actions.failed == 3
    expect(page.locator("#agents tr")).to_contain_text(["Agent", "3 (75%)", "1 (100%)", "All 2 agents"])
    expect(page.locator("#over-cost title")).to_contain_text("$2.50")
    page.get_by_label("From").fill("2020-01-31 09:30")
    page.get_by_label("Agent").fill("support")
    for _ in range(2):
        page.get_by_role("button", name="Filter").click()
        expect(page.get_by_label("From")).to_have_value("2020-01-31 09:30")
    page.get_by_role("link", name="Last hour").click()
    page.locator("#tools").get_by_role("link", name="send_mail").click()
    assert page.url == f"{viewer.base}/?agent=support&since=1h&tool=send_mail"
    expect(page.locator("tbody tr")).to_have_count(1)


def test_patterns_versions_and_budgets_have_pages(sqlite_path, tmp_path, serve, visit):
    @tool
    def pay(customer: str, amount: float) -> None: ...

    (tmp_path / "policy.toml").write_text(LIMITED)
    with Ledger(sqlite_path, tools=[pay], policy=Rules.load(tmp_path / "policy.toml")) as ledger:
        for version, customer, amount in (("1", "ann", 300), ("2", "ann", 200.5), ("2", "bo", 25)):
            with ledger.run(agent="shop", task="Pay", agent_version=version, subjects=[customer]) as run:
                run.achieved() if run.execute("pay", {"customer": customer, "amount": amount}).ok else run.missed()
        ledger.erase(subject="bo", reason="asked")
    page = visit((viewer := serve(sqlite_path)).url)

    page.goto(f"{viewer.base}/metrics/budgets")
    expect(page.locator(".budget")).to_have_text(
        [re.compile(r"ann.*200.5 of 250 · 80%", re.S), re.compile(r"\[erased\]")]
    )
    page.get_by_role("link", name="Versions").click()
    expect(page.get_by_role("row", name="Success").locator(".strong")).to_have_text(["0%", "100%"])
    page.get_by_role("link", name="Patterns").click()
    expect(page.locator("#lessons")).to_contain_text("pay was denied")
    page.locator("#patterns").get_by_role("link").click()
    expect(page.locator("main")).to_contain_text("daily")


def test_a_limit_that_was_removed_leaves_the_budgets_and_another_agents_stays(sqlite_path, tmp_path, serve):
    def pay(agent, policy):
        (tmp_path / "policy.toml").write_text(policy)
        tools = [tool(id="pay")(lambda customer, amount: None)]
        with Ledger(sqlite_path, tools=tools, policy=Rules.load(tmp_path / "policy.toml")) as ledger:
            assert ledger.run(agent=agent).execute("pay", {"customer": "ann", "amount": 1}).ok

    def listed(page):
        return re.findall(r"<h2><bdi>(\w+)", page.text)

    pay("shop", LIMITED)
    pay("kiosk", LIMITED.replace("daily", "petty"))
    viewer = serve(sqlite_path)
    assert listed(viewer.get("/metrics/budgets")) == ["daily", "petty"]

    pay("shop", LIMITED.partition("[[limit]]")[0])

    assert listed(viewer.get("/metrics/budgets")) == ["petty"]
    (tmp_path / "policy.toml").write_text(LIMITED.replace("daily", "served"))
    with InThread(sqlite_path, Rules.load(tmp_path / "policy.toml")) as server:
        headers = {"Authorization": f"Bearer {server.token('ida', 'auditor')}"}
        assert listed(httpx.get(f"{server.url}metrics/budgets", headers=headers, trust_env=False)) == ["served"]


def test_all_pages_of_patterns_and_their_lessons_come_from_one_pass(viewer, scene, ledger, monkeypatch):
    passes, histories = [], Extract.histories
    monkeypatch.setattr(Extract, "histories", lambda *given, **more: passes.append(1) or histories(*given, **more))
    monkeypatch.setattr(slow, "SHORT_LOG", 0)
    monkeypatch.setattr(site, "_PER_PAGE", 1)

    first = eventually(lambda: 'id="patterns"' in (text := viewer.get("/metrics/patterns").text) and text)
    second = viewer.get("/metrics/patterns?page=2").text

    assert (len(passes), 'id="lessons"' in first, 'id="lessons"' in second) == (1, True, False)
    shown = [re.findall(r'class="lead"><span class="strong">(.*?)<', page) for page in (first, second)]
    assert shown == [[escape(one.summary)] for one in projections.patterns(ledger)[:2]]


def test_an_auditor_downloads_a_periods_bundle_its_workbook_and_the_key(viewer, scene, ledger, visit, tmp_path):
    ledger.seal()
    page = visit(viewer.url, java_script_enabled=False)
    page.get_by_role("link", name="Audit").click()
    expect(page.locator("#proof")).to_contain_text("Intact")
    page.get_by_label("From").fill("1h")
    page.get_by_label("Agent").fill("cleaner")
    page.get_by_role("checkbox").check()

    for name in ("bundle", "workbook", "the key"):
        with page.expect_download() as download:
            page.get_by_text(f"Download {name}").click()
        download.value.save_as(tmp_path / name)

    with projections.Bundle(tmp_path / "bundle", keys=tmp_path / "the key") as bundle:
        assert (bundle.verification.completeness, [run.agent for run in projections.runs(bundle)]) == (
            "checked",
            ["cleaner"],
        )
    with zipfile.ZipFile(tmp_path / "workbook") as book:
        cells = b"".join(map(book.read, book.namelist()))
    assert b"delete_account" in cells and b"send_mail" not in cells


@pytest.mark.parametrize(("scheme", "width"), [("light", 375), ("dark", 1280)])
def test_axe_finds_nothing_serious_and_nothing_overflows(viewer, scene, visit, scheme, width):
    page = visit(viewer.url, color_scheme=scheme, viewport={"width": width, "height": 800})
    paths = ["/?search=1042", "/inbox", f"/runs/{scene.run}", f"/runs/{scene.run}/diff", f"/calls/{scene.denied}"]

    for path in [*paths, f"/runs/{scene.run}/conversation", *PAGES.split()]:
        assert page.goto(viewer.base + path).ok
        found = Axe().run(page).response["violations"]
        assert [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")] == []
        assert page.evaluate("document.documentElement.scrollWidth") == width, path


@pytest.mark.parametrize("bundled", [False, True])
def test_every_page_opens_where_nothing_may_be_written(ledger, scene, sqlite_path, tmp_path, serve, bundled):
    ledger.seal()
    (bundle := tmp_path / "all.bundle").write_bytes(serve(sqlite_path).get("/audit/download").content)
    (key := tmp_path / "key").write_text(serve(sqlite_path).get("/key").text)
    ledger.run(agent="unsealed")
    source = projections.Bundle(bundle, keys=key) if bundled else sqlite_path
    viewer, run = serve(source, read_only=True), f"/runs/{scene.run}"
    paths = [*PAGES.split(), "/?search=1042", "/inbox", f"/inbox?only={scene.denied}", f"/calls/{scene.denied}"]
    paths += [run + part for part in ("", "/conversation", "/changes", "/diff", "/html")]
    paths += ["/audit/download?format=xlsx", "/key", "/_pulse"]

    assert {path: answer.text for path in paths if (answer := viewer.get(path)).status_code != 200} == {}


def test_recorded_and_typed_markup_stays_text(serve, sqlite_path, visit):
    hostile(sqlite_path)
    page = visit((viewer := serve(sqlite_path)).url, bypass_csp=True)
    typed = quote("<img/class='pwned'")

    for path in (f"/?search={typed}", f"/search?q={typed}", f"/files?path=*{typed}*", "/metrics/patterns"):
        page.goto(viewer.base + path)
        expect(page.locator("main")).to_contain_text("pwned")
        assert page.locator(".pwned, img, body script").count() == 0, path
    page.goto(f"{viewer.base}/metrics/versions?by={typed}")
    assert page.locator(".pwned, img").count() == 0


def test_on_a_long_log_a_page_reloads_until_its_answer_is_there(desk, sqlite_path, serve, visit, monkeypatch):
    with desk.open(sqlite_path) as ledger:
        support(ledger)
    released, metrics = threading.Event(), projections.metrics
    monkeypatch.setattr(slow, "SHORT_LOG", 0)
    monkeypatch.setattr(projections, "metrics", lambda *given, **more: released.wait(60) and metrics(*given, **more))
    page = visit((viewer := serve(sqlite_path)).url, java_script_enabled=False)

    page.goto(f"{viewer.base}/metrics/overview#tools")
    expect(page.locator("#working")).to_be_visible()
    released.set()

    expect(page.locator("#tile-denied dd")).to_contain_text("1")


def test_a_live_page_asks_again_for_an_outdated_answer_though_no_event_follows(viewer, ledger, visit, monkeypatch):
    released, runs = threading.Event(), projections.runs
    monkeypatch.setattr(slow, "SHORT_LOG", 0)
    ledger.run(agent="support")
    page = visit(viewer.url)
    page.clock.set_fixed_time("2030-01-01")  # So that no page is fetched again for its age alone.
    page.goto(f"{viewer.base}/?agent=support")
    expect(page.locator("tbody tr")).to_have_count(1)
    monkeypatch.setattr(projections, "runs", lambda *given, **more: released.wait(60) and runs(*given, **more))

    ledger.run(agent="support")
    expect(page.locator("#as-of")).to_be_visible()
    released.set()

    expect(page.locator("tbody tr")).to_have_count(2)


def test_an_outdated_answer_says_so_and_none_outlives_an_erasure(ledger, scene, sqlite_path, monkeypatch):
    monkeypatch.setattr(slow, "SHORT_LOG", 0)
    answers, released = slow.SlowAnswers(store := Store(sqlite_path, "read")), threading.Event()
    assert eventually(lambda: answers.ask("key", lambda: "first"))[::3] == ("first", False)

    ledger.run(agent="more")
    assert answers.ask("key", lambda: released.wait(60) and "read before the erasure")[::3] == ("first", True)
    ledger.erase(run_id=scene.run, reason="asked")
    assert answers.ask("key", lambda: "after") is None
    released.set()

    assert eventually(lambda: answers.ask("key", lambda: "after")).value == "after"
    store.close()
