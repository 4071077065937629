"""What an approver does in the inbox, and what a live page does meanwhile, in real Chromium."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import projections
from ledger import Decision, Ledger, tool
from ledger import _clock as clock
from ledger._domain.times import shifted
from projections._inbox import following
from tests.support import cli, eventually
from tests.web.scenes import hostile, support

PHONE = {"width": 375, "height": 700}


def ask(run, count, start=0):
    orders = range(start, start + count)
    return [run.execute("refund", {"order": f"order-{number}", "amount": 500}).action_id for number in orders]


def listed(viewer, query=""):
    return re.findall(r'id="card-([^"]+)"', viewer.get(f"/inbox?{query}").text)


@pytest.fixture
def inbox(visit):
    def inbox(viewer, query="", **options):
        page = visit(viewer.url, **options)
        page.goto(f"{viewer.base}/inbox?{query}")
        return page

    return inbox


def test_a_call_that_moves_to_another_page_can_still_be_answered(serve, desk, location, inbox):
    with desk.open(location) as ledger:
        calls = ask(ledger.run(agent="support"), 23)
        page = inbox(serve(location), "page=2")

        ledger.approve(calls[0], by="ravi")
        ledger.reject(calls[21], by="ravi")

        waits, gone = "Waits for approval", "No longer waiting"
        expect(page.locator("#approvals .badge")).to_have_text([waits, gone, waits])
        card = page.locator(f"#card-{calls[20]}")
        card.locator("summary").click()
        card.get_by_label("Your name").fill("dana")
        card.get_by_role("button", name="Approve").click()
        expect(page.locator("#answered")).to_contain_text(re.compile("order-20.*approved by dana", re.S))


def test_a_late_payment_contradicts_a_resolution_and_keeps_its_words(serve, location, inbox, monkeypatch):
    may_pay = threading.Event()

    @tool(action_class="write", target="order", timeout_ms=50)
    def pay(order: str) -> str:
        may_pay.wait(120)
        return "paid"

    class Allow:
        def decide(self, request):
            return Decision.allow()

    with Ledger(location, tools=[pay], policy=Allow()) as ledger, ledger.run(agent="support") as run:
        try:
            action, viewer = run.execute("pay", {"order": "A1"}).action_id, serve(location)
            page = inbox(viewer)
            expect(page.locator("#doubts .request")).to_contain_text("may still be running")
            page.get_by_label("Your name").fill("mei")
            page.get_by_role("button", name="It had no effect").click()
            expect(page.locator("#answered")).to_contain_text("may still be running")
        finally:
            may_pay.set()

        expect(page.locator("#answered")).to_contain_text(re.compile("mei.*had no effect.*Contradicted", re.S))
        receipt, words = projections.receipt(ledger, run.id), "mei resolved that it had no effect, but it took effect"
        (row,) = receipt.tools
        assert (row.effect, row.resolved_as, row.resolution_contradicted) == ("applied", "none", True)
        assert "1 resolution proved wrong" in receipt.outcome.recovery.summary
        assert words in receipt.markdown() and words in " ".join(receipt.full_text().split())
        assert all(words in viewer.get(path).text for path in (f"/runs/{run.id}", f"/calls/{action}"))
        expect(page.locator("#contradicted")).to_contain_text(words)
        assert words in serve(location).get("/inbox").text
        assert words not in viewer.get("/inbox?agent=another").text
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: shifted(now(), 8 * 86400))
        assert words not in viewer.get("/inbox").text


def test_the_commands_warn_of_a_call_that_may_still_be_running(sqlite_path, desk):
    may_end = threading.Event()

    @tool(action_class="write", timeout_ms=50)
    def pay() -> None:
        may_end.wait(120)

    with Ledger(sqlite_path, tools=[pay], policy=desk) as ledger:
        try:
            action = ledger.run(agent="support").execute("pay", {}).action_id
            doubts = cli("doubts", "--db", sqlite_path)
            resolve = cli("resolve", action, "--effect", "applied", "--by", "mei", "--db", sqlite_path)
        finally:
            may_end.set()

        assert "may still be running" in doubts.stdout and "may still be running" in resolve.stderr
        assert eventually(lambda: projections.receipt(ledger, "last").tools[0].late_status, 30)
        assert not projections.receipt(ledger, "last").tools[0].resolution_contradicted


def test_a_repeated_answer_succeeds_and_a_rivals_is_told_who_came_first(serve, desk, location, inbox):
    with desk.open(location) as ledger:
        scene, viewer = support(ledger), serve(location)
        page, form = inbox(viewer), {"csrf": viewer.csrf, "by": "dana", "reason": "the parcel is lost"}

        def answer(kind="approve", action=scene.asked, **changes):
            return viewer.get(f"/inbox/{action}/{kind}", "POST", data=form | changes).status_code

        page.route("**/_pulse", lambda route: route.abort())
        page.reload()
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(answer, ["approve"] * 2)) == [303, 303]
        assert [answer("reject"), answer(session="command"), answer(reason="another")] == [409] * 3
        resolutions = [answer("resolve", scene.doubted, effect=effect) for effect in ("none", "none", "applied")]
        assert resolutions == [303, 303, 409]
        page.locator("#approvals").get_by_label("Your name").fill("ravi")
        page.get_by_role("button", name="Approve").click()

        told = re.compile(r"1042.*approved by dana at \d{4}-.*the parcel is lost", re.S)
        expect(page.locator("main")).to_contain_text("this one was not recorded")
        expect(page.locator("#answered")).to_contain_text(told)
        assert len(list(projections.events(ledger, types="tool.approved"))) == 1
        ledger.resume(scene.asked)
        page.goto(f"{viewer.base}/inbox?only={scene.asked}")
        expect(page.locator("#answered")).to_contain_text(told)


def test_a_selection_pauses_a_page_with_a_notice_but_holds_back_no_erasure(viewer, ledger, visit):
    with ledger.run(agent="support", task="Refund Jane Roe") as run:
        run.execute("find_order", {"order": "1"})
    page = visit(viewer.url)
    page.goto(f"{viewer.base}/runs/{run.id}")
    expect(page).to_have_title(re.compile("Jane Roe"))

    page.locator("h1").select_text()
    expect(page.locator("#connection")).to_have_text("Paused while text is selected")
    ledger.erase(run_id=run.id, reason="asked for")

    expect(page).not_to_have_title(re.compile("Jane Roe"))
    expect(page.locator("main")).not_to_contain_text("Jane Roe")


def test_a_full_inbox_is_worked_on_a_phone_without_javascript(viewer, scene, ledger, inbox):
    calls = ask(ledger.run(agent="billing"), 45)
    page = inbox(viewer, viewport=PHONE, java_script_enabled=False)
    assert page.locator("#doubts").bounding_box()["y"] < PHONE["height"]
    assert page.locator("body").bounding_box()["height"] < 6 * PHONE["height"]
    expect(page.locator(".request pre:visible")).to_have_count(21)
    expect(page.locator(f"#card-{scene.asked} .about")).to_contain_text("The parcel was lost")

    page.get_by_text("Agent, tool and order").click()
    page.get_by_label("Agent", exact=True).fill("billing")
    page.get_by_role("combobox", name="Order").select_option("newest")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("link", name="Page 2").click()
    card = page.locator(".request").first
    card.locator("summary").click()
    card.get_by_label("Your name").fill("Zoë; Ng")
    card.get_by_role("button", name="Approve").click()

    assert page.url == f"{viewer.base}/inbox?agent=billing&sort=newest&page=2&answered={calls[24]}"
    expect(page.locator("#answered")).to_contain_text("order-24")
    expect(card.get_by_label("Your name")).to_have_value("Zoë; Ng")


def test_filters_and_the_way_back(viewer, scene, ledger):
    with ledger.run(agent="billing") as parent, ledger.run(agent="helper", parent=parent) as child:
        own, below = ask(parent, 1), ask(child, 1, start=1)

    assert listed(viewer, f"run={parent.id[-8:]}") == own + below
    assert listed(viewer, f"run={child.id}") == listed(viewer, "q=ORDER-1+helper") == below
    assert listed(viewer, "kind=doubt") == listed(viewer, "tool=send_mail") == [scene.doubted]
    assert listed(viewer, "q=parcel&kind=waiting") == [scene.asked]
    assert listed(viewer, "sort=agent&kind=waiting") == [*own, *below, scene.asked]
    assert [viewer.get(f"/inbox?{query}").status_code for query in ("kind=x", "sort=x", "run=x")] == [400, 400, 404]
    form = {"csrf": viewer.csrf, "by": "dana", "back": "//example.com/?next=x&q=a%0D%0Ab"}
    answer = viewer.get(f"/inbox/{own[0]}/reject", "POST", data=form)
    assert answer.headers["location"] == f"/inbox?q=a%0D%0Ab&answered={own[0]}"


def test_the_badge_counts_doubts_and_an_erasure_clears_a_card_that_was_left_in_place(viewer, scene, ledger, inbox):
    page = inbox(viewer)
    expect(page.locator("#waiting")).to_have_text("2")

    ledger.reject(scene.asked, by="ravi")
    ledger.resolve(scene.doubted, effect="none", by="ravi")
    expect(page.locator(".gone")).to_have_count(2)
    expect(page.locator("#waiting")).to_be_hidden()
    ledger.erase(run_id=scene.run, reason="asked for")

    expect(page.locator("main")).not_to_contain_text("1042")


@pytest.mark.parametrize("longest_tail", [0, 5_000])
def test_following_the_log_finds_what_reading_it_afresh_does(desk, location, monkeypatch, longest_tail):
    monkeypatch.setattr(following, "LONGEST_TAIL", longest_tail)
    monkeypatch.setattr(following, "_STRETCH", 7)
    with desk.open(location) as ledger:
        scene, followed = support(ledger), following.OpenCalls(ledger._store)
        run = ledger.run(agent="support")
        steps = [
            lambda: ask(run, 2),
            lambda: run.execute("send_mail", {"to": "a@example.com"}),
            lambda: ledger.approve(scene.asked, by="dana", session="command"),
            lambda: ledger.resume(scene.asked),
            lambda: ledger.reject(scene.asked, by="dana"),
            lambda: ledger.resolve(scene.doubted, effect="none", by="dana"),
            lambda: ledger.cancel(run.id),
            lambda: ledger.erase(run_id=run.id, reason="asked for"),
        ]

        for step in (followed.asked, *steps):
            step()
            asked, now = followed.asked(), clock.now()
            assert [card.approval for card in asked if card.is_pending(now)] == projections.approvals(ledger)
            assert [c.session for c in asked if c.covers_session(now)] == projections.session_approvals(ledger)
            assert [card.doubt(now) for card in followed.doubted()] == projections.doubts(ledger)
        resolved = ledger.run(agent="support").execute("send_mail", {"to": "b@example.com"}).action_id
        ledger.resolve(resolved, effect="none", by="dana")
        assert {scene.doubted, resolved} <= {card.call.id for card in followed.unsure()}


def test_a_long_search_for_doubts_keeps_no_approval_waiting(viewer, scene, monkeypatch, inbox):
    may_end, search = threading.Event(), following.unsettled
    monkeypatch.setattr(following, "SHORT_LOG", 1)
    monkeypatch.setattr(following, "unsettled", lambda *given: may_end.wait(120) and search(*given))

    page = inbox(viewer)
    expect(page.locator("#looking")).to_be_visible()
    assert (listed(viewer), listed(viewer, f"only={scene.doubted}")) == ([scene.asked], [scene.doubted])
    may_end.set()

    expect(page.locator("#doubts .request")).to_be_visible()


def test_markup_stays_text_in_cards_answers_filters_and_the_remembered_name(serve, sqlite_path):
    _, calls, _ = hostile(sqlite_path)
    viewer, markup = serve(sqlite_path), '"><img src=x>'
    paths = [f"/inbox?q={markup}&agent={markup}", "/inbox", *(f"/inbox?only={call}" for call in calls)]

    pages = [viewer.get(path, headers={"Cookie": "ledger_name=%22%3E%3Cimg%20src=x%3E"}) for path in paths]

    assert [page.status_code for page in pages] == [200] * len(paths)
    assert not any("<img" in page.text for page in pages)
