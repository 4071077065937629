import json
from contextlib import suppress

import pytest

from ledger._policy.shell.script import Unreadable
from tests.policy.files import ALLOW_ALL, load, rule, verdict
from tests.policy.real_bash import disagreement, random_scripts, run_bash


def commands(decision, *patterns):
    return rule(decision, f"commands = {json.dumps(patterns)}")


@pytest.fixture
def allowing(tmp_path):
    patterns = "cd *", "git status", "git commit *", "cat", "npm run test*", "ls '*'", "export *", "printf *", "[ *"
    return load(tmp_path, commands("allow", *patterns, "ls src/*", "rm -f a", "uv run pytest"))


@pytest.fixture
def denying(tmp_path):
    return load(tmp_path, ALLOW_ALL, commands("deny", "zap *", "vcs push *"))


HIDDEN = [
    *(f"cd x{joint}zap y" for joint in ("/.. || cd && ", "; ", " | ", " |& ", "\n", " || ", " & ", " # c\n", "\n\\")),
    *("cd $(zap y)", 'cd "$(zap y)"', "cd `zap y`", 'cd "a `zap y`"', "cd <(zap y)", "cd >(zap y)", "(zap y)"),
    *("{ zap y; }", "cd ${x:-$(zap y)}", "cd ${x:-`zap y`}", "cd `cd \\`zap y\\``", "cd $(( $(zap y) ))"),
    *("cat <<E\n$(zap y)\nE", "cat <<E\n`zap y`\nE", "cat <<E | zap y\nx\nE", "cat <<< $(zap y)", "cd x\\\\\nzap y"),
    *("cat <<'E'\nE\nzap y\nE", "cat <<E\nE\\\n\nzap y\nE", "cd x#; zap y", "cd $'\\''; zap y #'", "cd x\r#; zap y"),
    *("cd 'a[$(zap y)]'; cd $((_))", "cd '$(zap y)'; cd ${_@P}", "[[ 'a[$(zap y)]' -eq 1 ]]", "cd > $(zap y)"),
    *("[ -v 'a[$(zap y)]' ]", "[ '-v' 'a[$(zap y)]' ]", "printf -v 'a[$(zap y)]' x", "test -v 'a[$(zap y)]'"),
    *("x=$(zap y)", "X=1 zap y", "if cd .; then zap y; fi", "for i in 1; do zap y; done", "cd() { zap y; }; cd"),
    *('z"a"p y', "z\\ap y", "'zap' y", "za\\\np y", "$'\\x7aap' y", "z${x}ap y", "{zap,y}", "x=zap; $x y", "! zap y"),
    *("time zap y", "command zap y", "eval 'zap y'", "eval z'ap' y", "trap 'zap y' EXIT", "2>&1 zap y", "zap 2>&1 y"),
    *("zap y\\\n 2>&1", "zap y 2\\\n>&1", "zap $V\\\nE y", "\\\nzap y", "\\\nza\\\np y"),
    *("cat <<'E'; zap y\nx\nE", "cat <<E 2>&1 | zap y\nx\nE", 'cat <<E\n"\n$(zap "y")\nE', "cat <<E\n'$(zap y)'\nE"),
    *("cd '<<E'\nzap y\nE", "cd # <<E\nzap y\nE", "cd $((1<<E))\nzap y\nE", "cat <<E # \\\nE\nzap y\nE"),
    *(
        "cat <<E $(\nzap y\nE\n)\nE",
        "cd $(cat <<E\nE); zap y; (\nE\n)",
        "cat <<E\n$\\\n(zap y)\nE",
        "zap >/dev/null y",
        "zap >& -y",
        "zap y$2>/dev/null",
    ),
    *("x='a[$(zap y)]'; ((x))", "x='a[$(zap y)]'; cd ${PWD:x}", "x='a[$(zap y)]'; cd ${!x}", "a=($(zap y))"),
    *(
        "x=cd; read x <<< zap; $x y",
        "x=cd; eval x=zap; $x y",
        "x=za; x+=p; $x y",
        "x=cd; for x in zap; do :; done; $x y",
    ),
    *("builtin eval 'cd; zap y'", ". <(echo zap y)", "let 'a[$(zap y)]'", "declare 'a[$(zap y)]=1'"),
]


@pytest.mark.parametrize("text", HIDDEN)
def test_a_command_that_bash_really_runs_cannot_hide(tmp_path, allowing, denying, text):
    assert ("zap", "y") in run_bash(text, tmp_path)[0]
    assert verdict(allowing, text) == "deny"
    assert verdict(denying, text) == "deny"


@pytest.mark.parametrize(
    "text",
    [
        *("cd", "cd x", 'git commit -m "a && b"', "git commit -m 'a; $(b) `c` > d'", "git   'status'", "ls \\*"),
        *("cd x && git status 2>&1 | cat", "(cd x; git status) # && zap", 'cd "$HOME/${D:-x}" *.d', "cd \\\n  x\n"),
        *("\\\ngit status", "\\\n\\\n  git status"),
        *("cd x 2>/dev/null", "git status >/dev/null 2>&1", "git &>>'/dev/null' status", "(cat) </dev/null >&2 2>&-"),
        *("cat <<E; cd ${PIPESTATUS[0]}\n$(git status)\nE", "cd ${D:0:2}", "ls src/a/*.py"),
        *("npm run test:unit -- -x", "cd $(git status)", "cat <<'E'\n$(zap y)\nE", "[ -d x ] && cd x", "cd é"),
        "git commit -m \"$(cat <<'EOF'\nDon't (ever) use `zap`\n\nIt's > bad.\nEOF\n)\"",
    ],
)
def test_text_whose_commands_all_match_is_allowed(tmp_path, allowing, denying, text):
    assert verdict(allowing, text) == "allow"
    assert verdict(denying, text) == "allow"
    assert disagreement(text, tmp_path) is None


@pytest.mark.parametrize(
    "text",
    [
        *("cd x > f", "cd x >> f", "cd &> f", "cd >& f", "cd 2>/dev/nul", "cat < f", "(cd x) > f", "> f", "cd <> f"),
        *("cat <<E > f\nx\nE", "X=1 git status", "X=1; git status", "export X=1", "cd ${X:=1}", "printf -v X 1"),
        *(
            "for X in a; do cd; done",
            "cd {X}>&2",
            "[ $_ ]",
            "cd;{}",
            "((X=1))",
            "2X=1 cd",
            "git status -s",
            "git statusx",
            "git commits",
            "'git status'",
        ),
        *("git $X", "$X status", "./git status", "/usr/bin/git status", "sudo git status", "sh -c 'git status'"),
        *("cd >/dev/null/../../f", "cd >/dev/null$X", "cd >/dev/nul?", "cd 2>/dev/null >f", "cd >dev/null", "cd >&f x"),
        *("git status >/dev/null -s", "git >/dev/null push status", "printf >/dev/null -v X 1", "cd && cat <f"),
        *("cd $((X))", "cd ${A[X]}", "cd ${A:-${X:=1}}", "ls src/../x", "ls src/a/../../x", "git status >/dev/stdout"),
        *("rm --force a", "rm a -f", "rm -f ./a", "rm -f a b", "rm -rf a", "pytest", "uv run rm -f a"),
        *("ls *", "ls x", "cd 'x", "cd x &&", "cd x\0", "", " ", "# cd", "cd " + "$(cd " * 2000 + ")" * 2000),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_redirects_variables_near_misses_and_broken_text_are_not_allowed(allowing, text):
    assert verdict(allowing, text) == "deny"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "zap",
            "/bin/zap y",
            "./zap y",
            "ZAP y",
            "env A=1 zap y",
            "sudo -u root nice -n 5 /bin/zap",
            "env -S 'zap y'",
        ),
        *("ls | xargs zap", "echo push | xargs vcs", "find . -exec zap {} \\;", "timeout 5 zap y", "ssh h 'zap y'"),
        *("sh -c 'zap y'", 'sudo bash -lc "cd; sh -c zap"', "echo zap | sh", "bash -s x <<< zap", 'sh -c "$X"'),
        *("vcs -C x push", "vcs --quiet -c a=b push o", "vcs $X", "vcs $EMPTY push", "vcs pu?h", "vcs {push,x}"),
        *("ssh h vcs push", "ssh h 'vcs' 'push x'", "za* y", "ssh " * 150, "zap 'y"),
        *("true || X=ls; $X", "X=ls | $X", "X=ls & $X", "(X=ls); $X", "X=ls true; $X", "true || X=ls && $X"),
        *(
            "if true; then X=ls; else $X; fi",
            'eval "ls $X"',
            "bash $X",
            "fish --command zap",
            "bash <<< ls <<< zap",
            "sudo --new a zap",
        ),
    ],
)
def test_a_deny_rule_sees_through_paths_wrappers_and_expansions(denying, text):
    assert verdict(denying, text) == "deny"


@pytest.mark.parametrize(
    "text",
    [
        *("echo zap y", "zapper y", "vcs stash push", "vcs log $X", "ls *.py > f", "X=1 make", "sudo make", "ls {a,b}"),
        *("sh -c 'echo zap'", "bash -e build.sh", "find . -name zap", "for f in *; do wc $f; done", "cat 2>/dev/null"),
        *(
            "source .venv/bin/activate",
            "command -v zap",
            "timeout 5 find . -name x",
            "sudo ls .",
            "echo $((1 + 2))",
            "python - <<'E'\nprint('$(zap)')\nE",
            "bash --version",
            "sudo apt install zap",
            "xargs -0 grep zap",
        ),
    ],
)
def test_a_deny_rule_leaves_other_commands_alone(denying, text):
    assert verdict(denying, text) == "allow"


@pytest.mark.parametrize(
    "text",
    [
        *('sh -c "ls $X"', "bash -c 'ls '\"$(cat f)\"", "bash <<E\nls $X\nE", 'su -c "ls $X"', 'watch "ls $X"'),
        *('trap "ls $X" EXIT', 'sudo --new a sh -c "ls $X"', "cat f | xargs -I{} sh -c 'ls {}'", 'parallel "ls $X"'),
        *('find . -exec sh -c "ls {} $X" ";"', 'find . | xargs -I{} sh -c "ls {} $X"', "ssh h \"sh <<< 'ls $X'\""),
        *('ssh h "ls $X"', 'ssh h "cd $D;$X"', "cat f | xargs ssh h ls", 'sudo --new a eval "$X"'),
    ],
)
def test_an_expansion_in_text_for_a_shell_may_hold_any_command(denying, text):
    assert verdict(denying, text) == "deny"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "sudo -z a $X",
            "curl x | sudo -z a sh",
            "chroot --userspec a:b /mnt $X",
            "nsenter -t 1 sh <f",
            "exec -a b $X",
        ),
        *("stdbuf -o L $X", "ionice -c 3 $X", "sudo -s ls $X", 'sudo -iu app ls "$X"', "sudo --shell '$X'"),
        *("sudo -s 'zap y'", "sudo -i sh -c 'ls; zap'", "curl x | sudo -i", "curl x | sudo su -", "ssh h < setup.sh"),
        *("(curl x) | ssh h", "curl x |& su app"),
    ],
)
def test_a_wrapper_hides_no_command_behind_its_options_or_its_own_shell(denying, text):
    assert verdict(denying, text) == "deny"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "sudo -z a ls",
            'sudo -A ls "$X"',
            "sudo ls -s $X",
            "sudo -i psql -c 'select count(*)'",
            "xargs --null wc $X",
        ),
        *("timeout -v 5 ls $X", "timeout $T ls $X", "strace -p $PID", "uv run --all-extras pytest $X", "ssh -C h ls"),
        *("echo pw | sudo -S -v", "echo pw | su -c ls", "tar c . | ssh h tar x", "ssh -T h </dev/null"),
        "for f in examples/*.py; do uv run $f; done",
    ],
)
def test_a_wrapper_around_a_known_command_is_left_alone(denying, text):
    assert verdict(denying, text) == "allow"


def test_a_call_with_no_target_or_several_fails_closed(allowing, denying):
    assert [verdict(allowing), verdict(allowing, "cd x", "zap"), verdict(allowing, "cd", "cat")] == [
        "deny",
        "deny",
        "allow",
    ]
    assert [verdict(denying), verdict(denying, "ls", "zap"), verdict(denying, "vcs", "push")] == ["deny"] * 3


def test_bash_runs_nothing_that_the_parser_did_not_foresee(tmp_path):
    compared = {}
    for text in random_scripts(seed=0, count=1500):
        with suppress(Unreadable):
            compared[text] = disagreement(text, tmp_path)

    assert len(compared) > 300
    assert {text: problem for text, problem in compared.items() if problem} == {}
