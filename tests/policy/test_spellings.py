"""An ask or deny pattern catches what its writer meant, and leaves the rest alone."""

import json
import os
import shutil
import subprocess

import pytest

from tests.policy.everyday import HARMLESS, SPELLINGS
from tests.policy.files import ALLOW_ALL, load, request, rule, verdict
from tests.support import missing


def barring(folder, *patterns, decision="deny"):
    return load(folder, ALLOW_ALL, rule(decision, f"commands = {json.dumps(patterns)}"))


@pytest.mark.parametrize("pattern", SPELLINGS)
@pytest.mark.parametrize(("decision", "reason"), [("deny", "rule_denied"), ("ask", "approval_required")])
def test_each_spelling_is_caught_by_its_pattern_and_not_by_failing_closed(tmp_path, pattern, decision, reason):
    rules = barring(tmp_path, pattern, decision=decision)

    assert [text for text in SPELLINGS[pattern] if rules.decide(request(text)).reason != reason] == []


def test_no_pattern_blocks_a_harmless_command(tmp_path):
    rules = barring(tmp_path, *SPELLINGS)

    assert [text for text in HARMLESS if verdict(rules, text) != "allow"] == []


def test_a_pattern_for_what_is_in_a_folder_catches_the_folder_but_not_its_name_as_a_word(tmp_path):
    rules = barring(tmp_path, "* secrets/*")
    caught = [
        *("cp -r secrets x", "cp -a ./secrets/ x", "tar czf a.tgz secrets", "mv app/secrets x", "grep -r key secrets"),
        *("git add secrets", "find secrets -type f", "upload --all ./secrets", "zip -r a.zip secret?"),
    ]
    others = ["kubectl get secrets", "grep -rn secrets src", "cp -r src x", "echo secrets", "find . -name secrets"]

    assert [text for text in caught + others if verdict(rules, text) == "deny"] == caught


def test_an_allow_pattern_takes_no_such_liberty(tmp_path):
    rules = load(tmp_path, rule("allow", 'commands = ["cat .env", "make deploy", "cargo publish"]'))
    texts = [text for pattern in ("cat .env", "make deploy", "cargo publish") for text in SPELLINGS[pattern]]

    assert [text for text in texts if verdict(rules, text) != "deny"] == []


def bash(text, folder):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    program = shutil.which("bash") or missing("bash")
    return subprocess.run([program, "-c", text], cwd=folder, env=environment, input=b"", capture_output=True)


def test_the_rule_catches_just_the_forced_pushes_that_real_git_makes(tmp_path):
    shutil.which("git") or missing("git")
    rules = barring(tmp_path, "git push --force *")
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty"
    setup = f"git init -q --bare o.git && git init -qb main && git remote add o o.git && {commit} -m a && git tag a"
    assert bash(f"{setup} && git push o main --tags && {commit} --amend -m b", tmp_path).returncode == 0
    endings = [
        *("o main --force", "-qf o main", "o -u +main", "o +HEAD:main", "-vfu o main", "o {main,-f}", "o 2>&1 main -f"),
        *("o main", "--follow-tags o main", "-u o main", "-o -f o main", "o -- main -f", "--force-if-includes o main"),
    ]
    pushes = {f"git -C . push {ending}": None for ending in endings}

    for text in pushes:
        moved = bash(f"{text}; git -C o.git diff --quiet a main && git -C o.git log -1 --format=%s main", tmp_path)
        pushes[text] = "deny" if moved.stdout.endswith(b"b\n") else "allow"
        bash("git -C o.git update-ref refs/heads/main a", tmp_path)

    assert list(pushes.values()).count("deny") == 7
    assert {text: verdict(rules, text) for text in pushes} == pushes


def test_the_rule_catches_just_the_commands_that_really_print_the_file(tmp_path):
    rules = barring(tmp_path, "cat .env")
    (tmp_path / "sub").mkdir()
    (tmp_path / ".env").write_text("secret")
    (tmp_path / "a.env").write_text("public")
    texts = [
        *("cat ./.env", "cat a.env .env", "cat <.env", "cat sub/../.env", "cat ~/.env", "cat .e*", "cat {a,}.env"),
        *("cd sub; cat ../.env", "echo $(<.env)", "{ cat; } <.env", "for f in a.env .env; do cat $f; done"),
        *("cat *", "cat *.env", "cat ?env", "cat sub/*", "cat a.env; ls .env", "cat a.env | true <.env"),
        *("for f in *; do cat $f; done", "f=a; cat $f.env", "cat <<E\n.env\nE", "cat <<< .env"),
    ]

    real = {text: "deny" if b"secret" in bash(text, tmp_path).stdout else "allow" for text in texts}

    assert list(real.values()).count("deny") == 11
    assert {text: verdict(rules, text) for text in texts} == real


@pytest.mark.parametrize(
    "text",
    ["sudo -z " * 5000, "find " + "-exec " * 5000, "cat <<E\nx\nE\n" * 200 + "#" * 200_000, "{ a; }" + " >a" * 50],
    ids=len,
)
def test_text_past_a_limit_fails_closed(tmp_path, text):
    assert barring(tmp_path, "zap *").decide(request(text)).reason == "rule_error"


def test_the_parser_has_an_allowance_that_ordinary_scripts_stay_within(tmp_path):
    rules = barring(tmp_path, "zap *")
    script = "".join(f"cat > f{n} <<E\n{'a line with $HOME in it' * 10}\nE\nls f{n} | wc\n" for n in range(30))
    ordinary = [script, "ls -l a\n" * 1000, "cat <<'E'\n" + "it's (not) `shell` <= $(x\n" * 9000 + "E"]
    costly = ["ls -l a\n" * 10_000, *(unit * 60_000 for unit in ("`<=", "a | ", "')")), "a <<E\nE\n" + "`<=" * 60_000]

    assert [verdict(rules, text) for text in ordinary] == ["allow"] * 3
    assert {rules.decide(request(text)).reason for text in costly} == {"rule_error"}
