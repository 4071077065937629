"""A program that was written against a release keeps working. Never take a line out of surface.txt."""

import ast
from pathlib import Path

import pytest

from tests.frozen import python_names, surface


def test_nothing_that_was_released_is_gone_and_all_that_is_offered_is_frozen():
    then, now = surface.frozen(), surface.present()

    assert surface.breaks(then, now) == []
    assert sorted(now - then) == [], "if these are to be kept for good, run `scripts/freeze surface`"


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (["f() takes a=", "f() takes b=", "g() needs c"], []),
        (["f() needs a"], ["gone: f() takes a="]),
        (["f() takes a=", "f() needs a", "f() needs b"], ["new: f() needs b"]),
    ],
)
def test_a_break_is_a_loss_or_a_new_demand(now, broken):
    assert surface.breaks({"f() takes a=", "f() needs a"}, set(now)) == broken


@pytest.mark.parametrize("module", list(python_names.modules()), ids=lambda module: module.__name__)
def test_a_public_module_defines_no_name_that_it_does_not_list(module):
    path = Path(module.__file__)
    is_package = path.name == "__init__.py"
    body = ast.parse((path.with_suffix(".pyi") if is_package else path).read_text()).body
    # A package's names are in its stub, for type checkers.
    if is_package:
        names = [alias.asname for node in body if isinstance(node, ast.ImportFrom) for alias in node.names]
    else:
        names = [node.name for node in body if hasattr(node, "name")]
        names += [target.id for node in body if isinstance(node, ast.Assign) for target in node.targets]

    assert {name for name in names if name and not name.startswith("_")} <= set(module.__all__)
    assert not is_package or set(names) >= set(module.__all__)
