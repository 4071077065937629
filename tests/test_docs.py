"""The examples in the manual run as written, each page in order in an empty folder."""

import re
import subprocess
import sys

import pytest

from tests.frozen import python_names
from tests.sandbox.conftest import require_a_sandbox
from tests.support import ROOT

# A block marked file=NAME is saved. Shell blocks see the page's upper-case Python variables. A text block is output.
PLAYER = """
import os, re, subprocess, sys
sys.path.insert(0, "")
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
names = {"__name__": "__main__"}
page = open(sys.argv[1]).read()
for language, file, code in re.findall(r"^```(\\w+)(?: file=(\\S+))?\\n(.*?)^```", page, re.S | re.M):
    if file:
        with open(file, "w") as saved:
            saved.write(code)
    elif language == "python":
        exec(code, names)
    elif language == "sh":
        shared = {name: value for name, value in names.items() if name.isupper() and isinstance(value, str)}
        subprocess.run(["bash", "-e", "-c", code], env=os.environ | shared, check=True)
"""


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
STARTS = sorted(ROOT.glob("docs/start/*.md"))
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))


def name_of(page):
    return str(page.relative_to(ROOT))


def without_ids_and_times(text):
    return re.sub(r"\b[0-9a-f]{8}(-[0-9a-f-]{27})?\b|\d{4}-.* UTC, for .*", "…", text)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page in (PAGES[0], *STARTS) else pytest.mark.slow)
        for page in PAGES
        if re.search("^```(python|sh)$", page.read_text(), re.M)
    ],
    ids=name_of,
)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path):
    if page.name == "sandbox.md":
        require_a_sandbox()
    shown = re.findall(r"^```text\n(.*?)^```", page.read_text(), re.S | re.M)

    played = subprocess.run([sys.executable, "-c", PLAYER, page], cwd=tmp_path, capture_output=True, text=True)

    assert played.returncode == 0, played.stderr
    for output in shown:
        assert without_ids_and_times(output) in without_ids_and_times(played.stdout)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_the_readme_lists_the_page(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S))

    assert [link for link in links if not (page.parent / link).exists()] == []
    assert page.name == "README.md" or f"({name_of(page)})" in (ROOT / "README.md").read_text()


def test_the_guides_stay_short():
    assert sum(len(page.read_text().split()) for page in (PAGES[0], *STARTS, *GUIDES)) <= 25_000


def test_every_link_to_a_heading_finds_it():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#([^)\s]+)\)", page.read_text())]

    assert links
    assert [
        (page.name, to, name) for page, to, name in links if name not in anchors(page.parent / to if to else page)
    ] == []


@pytest.mark.parametrize("module", list(python_names.modules()), ids=lambda module: module.__name__)
def test_the_manual_lists_every_public_name(module):
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/reference/python.md").read_text()))

    # The page covers the result models in one sentence.
    assert [name for name in module.__all__ if name not in listed and not is_result(module, name)] == []


def is_result(module, name):
    return module.__name__ == "projections" and hasattr(getattr(module, name), "model_fields")
