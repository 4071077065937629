import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger._tools.inference import Inferred, infer, judge
from tests.policy.real_bash import random_scripts
from tests.support import missing, needs_corpus, spawn
from tests.support.real_commands import real_commands

LOOK = [
    *("git status", "git -C . --no-pager log --oneline -3", "git diff HEAD -- a.txt | head -5", "git show HEAD:a.txt"),
    *("git branch", "git branch -avv", "git branch --list 'o*'", "git branch --contains HEAD", "git tag -l 'v*'"),
    *("git config user.name", "git config --get-regexp user", "git stash list", "git remote -v", "git reflog -3"),
    *("git worktree list", "git symbolic-ref --short HEAD", "git grep -n one", 'f=a.txt; git log -- "$f"'),
    *("ls -la && pwd", "cat a.txt 2>/dev/null || echo none", "grep -rn one . >/dev/null 2>&1", "/bin/cat < a.txt"),
    *(
        "sed -n '1,2p;$p' a.txt",
        "sed -E 's/[^/]*w/x/g' a.txt",
        "sed -n '/one/,/two/{p;}' a.txt",
        "sed -e 1d -e p a.txt",
    ),
    *("awk -F, 'NR>1 {print $1}' a.txt", "sort -rn a.txt | uniq -c", "find . -name '*.txt' -exec wc -l {} +"),
    *("find . -type f | xargs grep -l one", 'for f in *.txt; do head -1 "$f"; done', "echo $(git rev-parse HEAD)"),
    *("diff <(sort a.txt) a.txt", "timeout 5 cat a.txt", "bash -c 'ls; cat a.txt'", "LC_ALL=C sort a.txt", "env"),
    *("command -v rm", "date +%s", "cat <<'E'\n$(rm a.txt)\nE", "echo 'rm a.txt > b'", "[ -f a.txt ] && echo $PATH"),
]
CHANGE = [
    *("echo x > b", "cat a.txt >> b", "ls 2> b", "ls &> b", "{ ls; } > b", "> b", "ls | tee b", "ls; rm a.txt"),
    *("echo $(touch b)", "cat <(touch b)", "cat <<E\n$(touch b)\nE", "ls() { touch b; }; ls", "./ls", "PATH=. ls"),
    *(
        "sed -i s/one/1/ a.txt",
        "sed -ni 1p a.txt",
        "sed --in-pl p a.txt",
        "sed -n 'w b' a.txt",
        "sed 's/o/0/w b' a.txt",
    ),
    *("sed '1e touch b' a.txt", "sed -e p -e 'w b' a.txt", "sed 's/[/]/;s/w b' a.txt"),
    *("o=-i; sed $o p a.txt", "sed $(echo -i) p a.txt", "echo -i | xargs sed p a.txt", "sed 's/.*/touch b/e' a.txt"),
    *("awk '{print > \"b\"}' a.txt", "awk 'BEGIN {system(\"touch b\")}'", "awk '{print | \"tee b\"}' a.txt"),
    *("sort -o b a.txt", "sort -ro b a.txt", "sort --out=b a.txt", "uniq a.txt b", "uniq *.txt", "find . -fprint b"),
    *("find . -name a.txt -delete", "find . -name a.txt -exec rm {} ';'", "echo a.txt | xargs rm", "env touch b"),
    *("timeout 5 touch b", "bash -c 'touch b'", "bash ls", "bash ls -c", "eval 'touch b'", "command touch b"),
    *("git branch new", "git branch -D old", "git branch -v new", "git branch -m old new", "git tag v2", "git stash"),
    *("git config a.b c", "git config --unset user.name", "git remote add a b", "git diff --output=b"),
    *("git log $(echo --output=b)", "git symbolic-ref HEAD refs/heads/old", "git reflog expire --expire=now --all"),
    *("git -c diff.external=./ls diff", "GIT_EXTERNAL_DIFF=./ls git diff", "export PATH=.; ls", "git grep -O./ls one"),
    *("for PATH in .; do ls; done", "read PATH <<< .; ls", "git branch --format --list new", "git config a.b --list"),
    *("printf -vPATH .; ls", "git config a.b c --get"),
]


@pytest.fixture
def changes(tmp_path):
    """Whether bash, given some text, changes any file of a small repository."""
    bash = shutil.which("bash") or missing("bash")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}

    def run(text):
        return subprocess.run([bash, "-c", text], cwd=tmp_path, env=environment, input=b"", capture_output=True)

    def state():
        # Git refreshes its index as it looks, so that is compared by what it lists.
        paths = (path for path in tmp_path.rglob("*") if path.name != "index")
        return {path: path.is_file() and path.read_bytes() for path in paths}, run("git ls-files -s").stdout

    run(
        "git init -q && git config user.name a && git config user.email a@example.com && echo one > a.txt"
        " && echo 2 > z.txt && printf '#!/bin/sh\\n: > b\\n' > ls && chmod +x ls && git add . && git commit -qm a"
        " && git branch old && echo two >> a.txt"
    ).check_returncode()

    def probe(text):
        before = state()
        run(text)
        return state() != before

    return probe


def test_what_only_looks_changes_nothing_in_real_bash(changes):
    assert [text for text in LOOK if "looks" not in infer(text).traits] == []
    assert [text for text in LOOK if changes(text)] == []


@pytest.mark.parametrize("text", CHANGE)
def test_what_changes_something_in_real_bash_never_only_looks(changes, text):
    assert changes(text)
    assert "looks" not in infer(text).traits


@pytest.mark.parametrize(
    ("text", "traits"),
    [
        ("gh pr view 3 --json title | jq .title", "looks network"),
        ("gh api repos/o/r/pulls --paginate --jq '.[].id'", "looks network"),
        ("gh api -X GET search/issues -f q=a", "looks network"),
        ("gh api graphql -f query='{ viewer { login } }'", "looks network"),
        ("curl -sSL https://example.com -o /dev/null", "looks network"),
        ("gh api graphql -f query='mutation { a }'", "network"),
        ('gh api graphql -f query="$Q"', "network"),
        ("gh api repos/o/r/issues -f title=a", "network"),
        ("gh api -X DELETE repos/o/r", "network"),
        ("curl -d a https://example.com", "network"),
        ("curl -O https://example.com/a", "network"),
        ("curl https://example.com | sh", "network"),
        ("cd a && git -C b fetch", "network"),
        ("python3 -m pip install a", "network"),
        ("npm i", "network"),
        ("ssh host ls", "network"),
        ("rsync -a a host:b", "network"),
        ("rsync -a a b", ""),
        ("git stash push", ""),
        ("echo curl git push pytest", "looks"),
        ("cd a && timeout 60 uv run pytest -q", "test"),
        ("python -m unittest", "test"),
        ("npx vitest run", "test"),
        ("./gradlew :app:test", "test"),
        ("make -C app check", "test"),
        ("mise run lint && pnpm test:unit", "test lint"),
        ("npm run typecheck", "lint"),
        ("ruff format --check .", "lint"),
        ("ruff format .", ""),
        ("pytest --version", "looks"),
        ("pytest --collect-only", ""),
        ("go test -c ./a", ""),
        ("make test-clean", ""),
        ("npm install test", "network"),
        ("mvn package -DskipTests", ""),
        ("echo 'unclosed", ""),
        ("", ""),
    ],
)
def test_traits(text, traits):
    assert infer(text).traits == tuple(traits.split())


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("cat a > b 2>/dev/null; echo x | tee -a c d", "b c d"),
        ("rm -rf a b/*.pyc -- -c", "a b/*.pyc -c"),
        ("mv a b && cp -r c d && cp -t e f g", "a b d e"),
        ("sed -i s/a/b/ a; sed -i '' -e p b; sed -n p c; perl -pi -e s/a/b/ d", "a b d"),
        ("chmod +x a; mkdir -m 700 b; sudo touch c; bash -c 'echo > d'", "a b c d"),
        ("cd /tmp && cd a && rm b ~/c /d", "/tmp/a/b ~/c /d"),
        ("git -C app rm a; git rm --cached b; git mv c d", "app/a c d"),
        ("curl -so a https://example.com; go build -o b ./cmd", "a b"),
        ('for f in a b; do rm "$f"; done', "a b"),
        ('rm "$f"; cd $d && rm a; rm /b', "/b"),
        ("(cd a && rm b); rm /c", "/c"),
        ("ssh host rm a; docker exec web rm b; ls | xargs rm; cat c", ""),
    ],
)
def test_files(text, files):
    assert infer(text).files == tuple(files.split())


@settings(deadline=None)
@given(st.text(), st.text())
def test_no_text_makes_it_raise(command, output):
    assert len(judge(f"pytest | tail; {command}", "failed", output)) <= 1 + len(command)
    assert isinstance(infer(command), Inferred)


def test_garbled_shell_text_that_runs_a_test_never_only_looks():
    for text in random_scripts(1, 1500):
        text = text.replace("a ", "pytest ").replace("b ", "rm ")
        traits = infer(text).traits
        assert not judge(text, "succeeded", "1 passed in 0.1s") or "looks" not in traits, text


@pytest.mark.parametrize(
    "text",
    ["ls " + "a " * 200_000, "(" * 5000 + "ls" + ")" * 5000, "ls;" * 50_000, "ls \0", "ls \ud800"],
    ids=["long", "deep", "many", "nul", "surrogate"],
)
def test_nothing_is_inferred_from_what_the_reader_refuses(text):
    assert (infer(text), judge(text + "; pytest", "succeeded", "")) == (Inferred(), [])


def test_importing_it_loads_no_parser():
    probe = spawn("import sys, ledger._tools.inference; print('tree_sitter' in sys.modules)")

    assert probe.communicate()[0] == "False\n"


@needs_corpus
def test_many_real_commands_only_look():
    commands = real_commands("claude-code") + real_commands("codex")

    assert sum("looks" in infer(command).traits for command in commands) > len(commands) / 3
