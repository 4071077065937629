import json

import pytest

import projections
from projections._query.globs import fits
from tests.exports.scene import command, record


def test_it_says_who_touched_a_target_under_which_decision_and_why(open_ledger):
    scene = record(open_ledger)

    def touches(glob, **filters):
        found = projections.touched(scene.ledger, glob, **filters).touches
        return [(t.agent, t.access, t.effect, t.call.decision, t.call.rule, t.goal) for t in found]

    assert touches("notes/*") == [
        ("support", "file_written", "applied", "allowed", "fine", "Refund Zoë"),
        ("helper", "read", "none", "allowed", "fine", None),
    ]
    assert touches("/etc/*") == [("support", "delete", "none", "denied", "not-etc", "Help Zoë")]
    assert touches("*.json", agent="auditor") == [("auditor", "read", "none", "allowed", "fine", "Refund Zoë")]


def test_it_says_what_it_could_not_search_and_what_nearly_fitted(open_ledger, location, capsys):
    scene = record(open_ledger)
    scene.ledger.erase(run_id=scene.other.id, reason="asked")

    done = command(capsys, "touched", "1.json", "--db", location, "--json")

    assert (done.code, json.loads(done.out)) == (0, {"touches": [], "unsearched": 1, "near_misses": 1})
    assert "search for '*1.json*'" in done.err
    assert "erased or of no known time: 1" in done.err


@pytest.mark.parametrize(
    ("target", "glob", "cwd", "expected"),
    [
        ("./src/a/b.py", "src/*", None, True),
        ("src/a.py", "src/", None, True),
        ("a.py", "**/a.py", None, True),
        ("app/[id].tsx", "app/[id].tsx", None, True),
        ("a.py", "/srv/*", "/srv", True),
        ("/srv/src/a.py", "src/*", "/srv", True),
        ("https://a.example/x", "https://a.example/*", None, True),
        ("src/../secret", "src/*", None, False),
        ("src-secret/a", "src/*", None, False),
        ("https://b.example/../a.example/x", "https://a.example/*", None, False),
    ],
)
def test_a_glob_fits_the_place_that_a_target_names(target, glob, cwd, expected):
    assert fits(target, glob, cwd) is expected
