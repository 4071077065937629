"""The viewer on a coding agent's session, and on approvals that last for one."""

import re

import projections
from tests.projections.session import DONE, FAILED, FAILING, PASSING, Session


def test_a_failure_that_the_agent_saw_needs_a_look_only_while_its_check_fails(viewer, ledger):
    session = Session(ledger)
    failed = session.bash("pytest", FAILED, FAILING)
    assert "1 failing check" in viewer.get("/").text

    session.bash("pytest", DONE, PASSING)

    assert not re.search(r"1 (failing|failed|in doubt)", viewer.get("/").text)
    assert "No effect is in doubt" in viewer.get("/inbox").text
    assert "Open in the inbox" not in viewer.get(f"/calls/{failed}").text
    page = viewer.get(f"/runs/{session.id}").text
    checked = page[page.index('id="checked"') : page.index('id="approved"')]
    assert "In doubt" not in page and "inferred by" in checked and "Failed" not in checked


def test_a_page_says_what_is_inferred_corrected_and_linked(viewer, ledger):
    session = Session(ledger)
    session.bash("git status")
    session.correct(corrected := session.bash("touch a.txt"), FAILED)
    session.link(twin := session.edit("b.py"), real := Session(ledger).edit("b.py"))

    page = viewer.get(f"/runs/{session.id}").text

    assert all(words in page for words in ("None (inferred)", "write</bdi> (inferred)", f"as action {real[-8:]}"))
    assert "completed (since corrected)" in viewer.get(f"/calls/{corrected}").text
    assert f'href="/calls/{real}"' in viewer.get(f"/calls/{twin}").text


def test_the_inbox_approves_for_a_session_and_ends_that(viewer, ledger):
    run, refund = ledger.run(agent="support"), {"order": "1", "amount": 500}
    asked = run.execute("refund", refund).action_id
    form = {"csrf": viewer.csrf, "by": "finance"}
    assert viewer.get(f"/inbox/{asked}/approve", "POST", data={**form, "session": "ever"}).status_code == 400

    viewer.get(f"/inbox/{asked}/approve", "POST", data={**form, "session": "command"})

    assert run.execute("refund", refund).ok
    assert "End this approval" in viewer.get("/inbox").text
    assert [item["action_id"] for item in viewer.get("/api/approvals/sessions").json()] == [asked]

    ended = viewer.get(f"/inbox/{asked}/reject", "POST", data=form)

    assert "no longer approved" in viewer.get(ended.headers["location"]).text
    assert (projections.session_approvals(ledger), run.execute("refund", refund).status) == ([], "pending")
