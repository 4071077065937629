"""`scripts/guards` takes minutes, so here its tables are only kept from going stale."""

import re

import pytest

from scripts.faults.unguard import read_guards, run_tests
from tests.support import ROOT

GUARDS = read_guards()


@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.keeps)
def test_a_guard_names_a_line_and_a_test_that_exist(guard):
    source = (ROOT / guard.file).read_text()
    test_file, test_name = guard.test.split("::")

    assert guard.removed(source) != source
    assert re.search(rf"^def {test_name.partition('[')[0]}\(", (ROOT / test_file).read_text(), re.M)


@pytest.mark.slow
def test_pytest_finds_each_guards_test_with_its_parameters():
    found = run_tests(ROOT, ["--collect-only", *(guard.test for guard in GUARDS)])

    assert found.returncode == 0, found.stderr


def test_every_promise_has_guards():
    assert {guard.promise for guard in GUARDS} == {1, 2, 3, 4, 5, 6, 7, 8}
