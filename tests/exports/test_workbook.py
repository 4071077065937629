import sys
import tempfile
import tracemalloc
from contextlib import closing
from hashlib import sha256

import pytest
from freezegun import freeze_time

from ledger import Rules, tool
from ledger._store import Store
from projections._exports.workbook import book
from tests.exports import audit
from tests.exports.scene import TOOLS, bulk, command
from tests.exports.sheets import in_gnumeric, pick, stored, summary
from tests.support import connect
from tests.support.serving import InThread

TEXTS = [
    *("00123", "1E5", "=1+1", "+1", "-1", "@SUM(A1)", "{=1}", "TRUE", "2026-01-02", "1/2", "12345678901234567890"),
    *("'quoted", " padded ", "https://example.com/", "<r><t>markup</t></r>", 'a,"b";\n=c é 😀 & <', "#N/A"),
]


@pytest.fixture
def location(sqlite_path):
    return sqlite_path


@pytest.fixture
def scene(open_ledger, tmp_path):
    return audit.record(open_ledger, tmp_path)


@pytest.fixture
def export(capsys, location, tmp_path):
    def export(*flags, db=location, name="audit.xlsx", code=0):
        done = command(capsys, "export", "--db", db, "-o", tmp_path / name, *flags)
        assert done.code == code, done.err
        done.path, done.sheets = tmp_path / name, stored(tmp_path / name)
        return done

    return export


def test_each_sheet_holds_what_its_name_says(scene, export):
    sheets = export().sheets

    assert list(sheets) == ["summary", "calls", "approvals", "denials", "doubts", "policies", "erasures"]
    assert pick(sheets["approvals"], "target", "rule", "answer", "answered_by", "authenticated", "answer_reason") == [
        ("late", "review", "approved", "alice", False, "the parcel was lost"),
        ("refused", "review", "rejected", "bob", False, "too much"),
        ("waiting", "review", "none", None, None, None),
    ]
    assert pick(sheets["denials"], "target", "rejected_by") == [("refused", "bob"), ("forbidden", None)]
    assert pick(sheets["doubts"], "target", "in_doubt", "resolved_as", "resolved_by") == [
        ("settled", False, "none", "carol"),
        ("doubted", True, None, None),
    ]
    assert pick(sheets["policies"], "policy_digest", "calls", "text") == [
        (sha256(audit.POLICY.encode()).hexdigest(), 11, audit.POLICY)
    ]
    assert pick(sheets["erasures"], "run_id", "basis", "erased_by", "erasure_reason") == [
        (scene.early.id, "run", "dpo", "asked")
    ]
    expected = {"verdict": "intact", "calls": 11, "calls that changed state": 4, "calls with erased content": 1}
    expected |= {"approvals": 1, "rejections": 1, "denials": 2, "open doubts": 1, "calls not covered by a seal": 0}
    assert expected.items() <= summary(sheets).items()


def test_it_selects_as_a_bundle_does(scene, export):
    done = export("--agent", "support", "--since", scene.since, "--until", scene.until)

    targets = [row["target"] for row in done.sheets["calls"]]
    assert targets == ["late", "refused", "waiting", "forbidden", "settled", "doubted", "child", "grandchild"]
    assert (done.sheets["erasures"], "left out" in done.err) == ([], False)
    assert summary(done.sheets)["agent"] == "support, with its child runs"


def test_an_erasure_is_listed_for_its_time_or_for_a_call_that_it_emptied(scene, export):
    def erasures(*flags):
        return len(export(*flags).sheets["erasures"])

    assert (erasures("--until", scene.since), erasures("--since", scene.until), erasures("--agent", "billing")) == (
        1,
        1,
        0,
    )


def test_an_approval_that_was_taken_back_shows_both_answers(open_ledger, export, tmp_path):
    (file := tmp_path / "policy.toml").write_text(audit.POLICY)
    ledger = open_ledger(*TOOLS, policy=Rules.load(file))
    with ledger.run(agent="a") as run:
        asked = run.execute("refund", {"order": "1", "amount": 500})
        ledger.approve(asked.action_id, by="alice", session="rule")
        ledger.reject(asked.action_id, by="bob")

    assert pick(export().sheets["approvals"], "answer", "answered_by") == [("approved", "alice"), ("rejected", "bob")]


@pytest.mark.slow
def test_a_spreadsheet_program_shows_text_as_it_was_recorded(open_ledger, export):
    @tool(action_class="read")
    def count() -> int:
        return 12345678901234567

    with open_ledger(*TOOLS, count).run(agent="007") as run:
        for text in [*TEXTS, "a\x1b[0m\u202e"]:
            run.execute("read", {"path": text})
        run.execute("count", {})

    done = export()
    shown = in_gnumeric(done.path)

    assert set(shown) == set(done.sheets)
    for calls in (shown["calls"], done.sheets["calls"]):
        assert [row["output"] for row in calls] == [*TEXTS, "a\\x1b[0m\\u202e", "12345678901234567"]
        assert {row["agent"] for row in calls} == {"007"}


def test_markup_in_recorded_text_stays_text(open_ledger, export):
    with open_ledger(*TOOLS).run(agent="a") as run:
        run.execute("read", {"path": (text := "<r></r></is><f>1+1</f><is><r></r>")})

    assert pick(export().sheets["calls"], "output") == [(text,)]


def test_a_long_cell_is_cut_openly_and_a_long_policy_goes_on(open_ledger, export, tmp_path):
    (file := tmp_path / "policy.toml").write_text(text := f"# {'😀' * 20_000}\n{audit.POLICY}")
    with open_ledger(*TOOLS, policy=Rules.load(file)).run(agent="a") as run:
        run.execute("read", {"path": "😀" * 20_000})

    done = export()

    (call,), parts = done.sheets["calls"], [row["text"] for row in done.sheets["policies"]]
    assert max(len(str(cell).encode("utf-16-le")) // 2 for cell in (*call.values(), *parts)) < 32_767
    assert (call["cut"], call["output"][-6:], "".join(parts)) == ("target input output", " (cut)", text)
    assert (summary(done.sheets)["rows of calls with a cut cell"], "too long for a cell: 1" in done.err) == (1, True)


def test_rows_that_do_not_fit_go_on_in_further_sheets(open_ledger, export, monkeypatch):
    monkeypatch.setattr(book, "ROWS", 41)
    bulk(open_ledger()._store, map(str, range(81)))

    done = export()

    parts = [[row["target"] for row in done.sheets[name]] for name in ("calls", "calls 2", "calls 3")]
    assert parts == [list(map(str, range(*ends))) for ends in ((0, 40), (40, 80), (80, 81))]
    assert (summary(done.sheets)["sheets that hold calls"], "takes 3" in done.err) == (3, True)


def test_rows_are_not_kept_in_memory(tmp_path):
    with (tmp_path / "a.xlsx").open("wb") as file, book.writing(file) as opened:
        table = book.Table(opened, "calls", ["text"])
        tracemalloc.start()
        for number in range(500):
            table.add({"text": f"{number:>10000}"})
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()

    assert most < 500_000


def test_the_file_does_not_depend_on_the_clock(scene, export, location):
    scene.ledger.close()  # Or its next automatic seal could fall between the two exports.
    with closing(Store(location)) as store:
        bulk(store, ["unsealed"])
    today = export().path.read_bytes()

    with freeze_time("2099-01-01"):
        later = export()

    assert later.path.read_bytes() == today
    assert ("waiting", "pending") in pick(later.sheets["calls"], "target", "status")
    assert (summary(later.sheets)["calls not covered by a seal"], "no seal covers yet: 1" in later.err) == (1, True)


def test_without_content_no_name_or_text_is_in_it(scene, export):
    cells = {str(cell) for rows in export("--no-content").sheets.values() for row in rows for cell in row.values()}

    assert not cells & {"alice", "bob", "carol", "dpo", "asked", "late", "too much", "[erased]", audit.POLICY}


def test_a_changed_record_gives_the_verdict_broken(scene, export, location):
    with connect(location) as raw:
        raw.execute("DROP TRIGGER contents_no_update")
        raw.execute("UPDATE contents SET body = CAST(replace(CAST(body AS TEXT), 'alice', 'mallory') AS BLOB)")

    done = export(code=1)

    assert (summary(done.sheets)["verdict"], "verdict is broken" in done.err) == ("broken", True)
    assert summary(done.sheets)["problem"].startswith("position ")


def test_it_warns_if_its_bundle_holds_less_than_its_filters_ask_for(scene, export, capsys, location, tmp_path):
    agent, since, path = ("--agent", "support"), ("--since", scene.since), tmp_path / "part.bundle"
    command(capsys, "export", "--db", location, *agent, *since, "-o", path)

    for flags in ((), agent, since):
        assert "It holds the events of the agent 'support'" in summary(export(*flags, db=path).sheets)["warning"]
    assert "warning" not in summary(export(*agent, *since, "--until", scene.until, db=path).sheets)


def test_a_failed_export_leaves_no_rows_on_the_disk(scene, location, tmp_path, capsys, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with connect(location) as raw:
        raw.execute("DROP TRIGGER contents_no_update")
        raw.execute("UPDATE contents SET body = x'7b' WHERE CAST(body AS TEXT) LIKE '%grandchild%'")

    done = command(capsys, "export", "--db", location, "-o", folder / "a.xlsx")

    assert (done.code, list(folder.iterdir())) == (1, [])


def test_a_missing_extra_is_named(open_ledger, location, tmp_path, capsys, monkeypatch):
    open_ledger()
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)

    done = command(capsys, "export", "--db", location, "-o", tmp_path / "a.xlsx")

    assert (done.code, "the 'xlsx' extra" in done.err) == (1, True)


def test_a_server_gives_the_same_file_and_says_who_was_authenticated(location, export, tmp_path, monkeypatch):
    (file := tmp_path / "policy.toml").write_text(audit.POLICY)
    with InThread(location, Rules.load(file)) as server:
        with server.ledger("support", tools=TOOLS).run(agent="support") as run:
            server.ledger("dana", "approver").approve(run.execute("refund", {"order": "1", "amount": 500}).action_id)
            run.execute("write", {"path": "a"})
        monkeypatch.setenv("LEDGER_TOKEN", server.token("ida", "auditor"))
        server.ledger("root", "admin").seal()

        there, here = export(db=server.url, name="there.xlsx"), export()
        writes = export("--changed-state", db=server.url, name="writes.xlsx")

    assert there.path.read_bytes() == here.path.read_bytes()
    assert pick(there.sheets["approvals"], "answered_by", "authenticated") == [("dana", True)]
    assert pick(writes.sheets["calls"], "tool") == [("write",)]
