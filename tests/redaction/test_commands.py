"""Whoever approves a command, or reads its record, sees all that it runs."""

import re
import subprocess
import sys
from random import Random

import pytest
import tree_sitter_bash
from pydantic import SecretStr
from tree_sitter import Language, Parser

from ledger import Redaction
from ledger._content.redaction import MASK, Redactor
from ledger._content.values import snapshot
from tests.redaction.samples import made_up, stored
from tests.support import ROOT

PARSER = Parser(Language(tree_sitter_bash.language()))
# § is a secret, and ¤ a command that must stay in sight.
SECRETS = [
    *("TOKEN=§", "export DB_PASSWORD=§", "export API_KEY='§'", 'API_KEY="§" make', "mysql -u root -p§ shop"),
    *("curl -u bob:§ host", "curl -H 'Authorization: Bearer §' host", 'curl -H "Cookie: a=§" host', "tool --token §"),
    *("git clone https://bob:§@host/a", "sshpass -p '§' ssh host", """curl -d '{"password": "§"}' host"""),
    *("echo password: §", "echo Authorization: Bearer §", "echo Cookie: a=§", "redis-cli -a §"),
]
BAIT = [
    *("grep -ri authorization:", "grep set-cookie:", "echo password:", "echo password=", "echo 'token=\"'", "TOKEN="),
    *('echo "token="', 'echo "password=\'"', "echo '\"'", 'echo "\'"', "tool --password", "curl -u", "sshpass -p"),
    *("echo Bearer", "echo https://bob:a", "echo a@host", "echo password: |\n  cat", "echo Cookie: a=b", "mysql -p"),
    *("echo -----BEGIN RSA PRIVATE" + " KEY-----", "echo -----END RSA PRIVATE" + " KEY-----", "echo '<password>'"),
    *("echo '</password>'", "echo name: API_KEY", "echo value:", "echo secret is", "echo identified by \\'"),
]
NESTED = [
    *(
        'export TOKEN="$(¤)"',
        "TOKEN=§$(¤)",
        'TOKEN="§$(¤)§"',
        "TOKEN=§`¤`",
        "TOKEN=`¤`",
        "echo password: `¤`",
        'curl -u "bob:§$(¤)" host',
        "TOKEN= ¤",
        "token=  ¤",
        "PASSWORD=\t¤",
    ),
    *('curl -H "Authorization: Bearer $(¤)" host', "tool --password <(¤)", "mysql -p$(¤)", "TOKEN=§ ¤", "( ¤ )"),
    *("git clone https://bob:$(¤)@host", "git clone https://bob:a;¤;b@host", 'TOKEN="§${A:-$(¤)}"', "TOKEN=§>out ¤"),
    *("sh -c 'TOKEN=§;¤'", 'ssh host "echo password=§ && ¤"', "eval TOKEN='§;¤'", "ssh host tool --token '§; ¤'"),
    *("echo TOKEN='§;¤' | sh", "TOKEN='§; ¤'; eval $TOKEN", "TOKEN='¤'; $TOKEN", 'curl -H "Cookie: a=§"$(¤)'),
    *("{ bash <<EOF\nTOKEN=§;¤\nEOF\n}", "{ cat <<EOF\npassword: §$(¤)\nEOF\n}", 'echo "token="a;¤;echo b""'),
]
PAYLOADS = ("rm -rf data", "reboot", "./wipe.sh", "/sbin/halt", "mkfs.ext4 /dev/sda1", "python3 x2.py", "gen-token2")
JOINTS = (";", "; ", " && ", "&&", " || ", "|", " | ", " & ", "&", "\n", "\n  ")


def structure(command):
    """Every operator, quote, program, redirect and expansion, in order. None if it is not shell."""
    root = PARSER.parse(command.encode()).root_node
    seen, nodes = [], [root]
    while nodes:
        node = nodes.pop()
        if node.type in ("command_name", "simple_expansion", "file_redirect") or not node.is_named:
            seen.append(node.text)
        nodes += reversed(node.children)
    return None if root.has_error else seen


def script(random):
    """A command, its secrets, and what it runs besides."""
    secrets, payloads = [], []

    def fill(mark):
        if mark[0] == "¤":
            payloads.append(random.choice(PAYLOADS))
            return payloads[-1]
        secrets.append(made_up(random.choice(("alnum20", "hex32")), random))
        return secrets[-1]

    parts = [random.choice(random.choice((SECRETS, BAIT, NESTED, ["¤"]))) for _ in range(random.randint(2, 5))]
    text = "".join(part + random.choice(JOINTS) for part in parts) + "¤"
    return re.sub("[§¤]", fill, text), secrets, payloads


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("field", ["command", "line"])
def test_redaction_changes_no_operator_program_or_substitution(seed, field):
    random, parsed, changed = Random(seed), 0, 0
    for _ in range(500):
        command, _, payloads = script(random)
        known = set()

        recorded = Redactor().value(snapshot({field: command}), known)[0][field]
        target = Redactor().text(command, known)

        before = structure(command)
        parsed, changed = parsed + (before is not None), changed + (recorded != command)
        for shown in (recorded, target):
            assert before is None or structure(shown.replace(MASK, "x")) == before, (command, shown)
            assert all(shown.count(payload) == command.count(payload) for payload in payloads), (command, shown)
    assert parsed > 400
    assert changed > 300


@pytest.mark.parametrize("seed", range(2))
def test_a_secret_is_hidden_whatever_commands_surround_it(seed):
    random = Random(seed)
    for _ in range(300):
        secret = made_up("alnum20", random)
        parts = (random.choice(PAYLOADS), random.choice(SECRETS).replace("§", secret), random.choice(PAYLOADS))
        command = random.choice(JOINTS).join(parts)

        assert secret not in stored({"command": command})["command"], command


@pytest.mark.parametrize("padding", ["", "\n# " + "x" * 300_000, "\n)", "\n" + "ls a; " * 2000], ids=len)
@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("TOKEN=abc123;reboot", "TOKEN=[REDACTED];reboot"),
        ("TOKEN=abc123&Kp2Zx9", "TOKEN=[REDACTED]&Kp2Zx9"),
        ('TOKEN="abc123$SUFFIX"', 'TOKEN="[REDACTED]$SUFFIX"'),
        ("password: |\n  Kp2Zx9Qw", "password: |\n  Kp2Zx9Qw"),
        ('sudo -p "token="a1b2c3 rm -rf data x""', 'sudo -p "token="a1b2c3 rm -rf data x""'),
        ('sudo -p "password="a rm -rf data x""', 'sudo -p "password="[REDACTED] rm -rf data x""'),
    ],
)
def test_a_command_that_cannot_be_parsed_hides_no_more(command, shown, padding):
    assert stored({"command": command + padding}) == {"command": shown + padding}


def test_a_quoted_value_is_hidden_with_its_signs_and_spaces():
    assert stored({"command": "export PASSWORD='salt & pepper; $5' && ls"}) == {
        "command": "export PASSWORD='[REDACTED]' && ls"
    }


RUNS = [
    *('bash -c "$PASSWORD"', 'echo "$PASSWORD" | sh', 'sh <<< "$PASSWORD"', "timeout 5 $PASSWORD", "command $PASSWORD"),
    *("X=$PASSWORD; $X", 'X="$PASSWORD"; Y=$X; $Y', "${PASSWORD:-ls}", "printenv PASSWORD | sudo bash -e"),
]
MAY_RUN = [
    *("any-wrapper $PASSWORD", "${PASSWORD=ls}", "declare -n X=PASSWORD; $X", "V=PASS; V+=WORD; ${!V}"),
    *("env | cut -d= -f2 | sh", "python -c 'import os; os.system(os.getenv(\"PASSWORD\"))'"),
]


@pytest.mark.parametrize("use", RUNS + MAY_RUN)
@pytest.mark.parametrize(
    "value", ["'rm -rf data'", '"ls;reboot"', "'shred${IFS}data'", r"shred\ data", "'shred'' data'"]
)
def test_a_value_that_could_be_a_command_is_shown_if_its_variable_is_read(value, use):
    for command in (f"export PASSWORD={value}; {use}", f"f() {{ {use}; }}; export PASSWORD={value}; f"):
        assert stored({"command": command}) == {"command": command}


@pytest.mark.parametrize("use", RUNS)
@pytest.mark.parametrize("value", ["reboot", "'rm -rf data'"])
@pytest.mark.parametrize("field", ["command", "line"])
def test_a_value_whose_variable_is_run_is_shown_in_any_field(field, value, use):
    given = {field: f"export PASSWORD={value}; {use}"}

    assert stored(given) == given


@pytest.mark.parametrize("program", ["sh", "bash -e", "/bin/sh -s x", "su", "su - bob", "-i", "-u bob bash >log"])
@pytest.mark.parametrize("value", ["reboot", "'rm -rf data'", "'ls;reboot'"])
def test_what_sudo_may_pass_on_to_a_shell_is_shown(value, program):
    given = {"command": f"echo {value} | sudo -S {program}"}

    assert stored(given) == given


@pytest.mark.parametrize(
    "command",
    [
        "echo 'DROP TABLE users' | sudo -S psql",
        "X='ls; rm -rf data'; any-wrapper $X",
        """python -c "import os; password = 'rm -rf data'; os.system(password)" """,
    ],
)
def test_other_ways_to_pass_a_command_on_do_not_hide_it(command):
    assert stored({"password": "rm -rf data", "command": command})["command"] == command


@pytest.mark.parametrize(
    ("secret", "command"),
    [
        ("hunter22", "PGPASSWORD=§; psql -h db $PGPASSWORD"),
        ("sunshine", 'PASSWORD=§; timeout 5 bash -c "login $PASSWORD"'),
        ("hunter22", 'PASSWORD=§; curl -u "bob:$PASSWORD" host | sh'),
        ("hunter22", "PASSWORD=§; echo $PASSWORD | sudo -S sh -c 'apt update'"),
        ("Pa$$w0rd", "PASSWORD='§'; login $PASSWORD"),
        ("hunter22", "echo § | sudo -S bash setup.sh"),
        ("Winter2026!", "echo '§' | sudo -S bash"),
        ("salt & pepper", "PGPASSWORD='§' psql a; PGPASSWORD='§' psql b"),
        ("salt & pepper", "PASSWORD='§'; export PASSWORD; make $OTHER; unset PASSWORD"),
        ("abc12345", 'AUTH="Authorization: Bearer §"; curl -H "$AUTH" host'),
    ],
)
def test_a_password_that_is_only_used_stays_hidden(secret, command):
    assert secret not in stored({"command": command.replace("§", secret)})["command"]


@pytest.mark.parametrize("secret", [str, SecretStr])
@pytest.mark.parametrize(
    ("password", "command"),
    [
        ("rm -rf data", "ls; rm -rf data"),
        ("rm -rf data", "sh -c 'rm -rf data'"),
        ("shutdown", "ls; shutdown now"),
        ("shutdown", "sudo shutdown now"),
        ("ls;reboot", "echo ls;reboot"),
        ("/etc/passwd", "echo > /etc/passwd"),
    ],
)
def test_calling_a_command_a_password_does_not_hide_it(password, command, secret):
    known = set()

    recorded, _ = Redactor().value(snapshot({"password": secret(password), "command": command}), known)

    assert (recorded["command"], Redactor().text(command, known)) == (command, command)


def test_a_password_that_is_the_whole_command_does_not_hide_it():
    assert stored({"password": "shutdown", "command": "shutdown"}) == {"password": MASK, "command": "shutdown"}


@pytest.mark.parametrize("line", ["TOKEN=mkfs.ext4; mkfs.ext4 /dev/sda", "PASSWORD='ls;reboot'; echo ls;reboot"])
def test_a_command_in_any_field_cannot_teach_the_redactor_to_hide_its_program(line):
    assert stored({"line": line})["line"].endswith(line.partition("; ")[2])


def test_a_secret_of_the_input_is_hidden_where_a_command_passes_it_on():
    given = {"password": "open sesame 1", "command": "unlock 'open sesame 1' && ls"}

    assert stored(given) == {"password": MASK, "command": "unlock '[REDACTED]' && ls"}


def test_a_users_pattern_stops_at_an_operator_too():
    redactor = Redactor(Redaction(patterns=[r"card (?P<secret>.*)"]))

    recorded, _ = redactor.value(snapshot({"command": "pay card 4242 4242 && reboot"}), set())

    assert recorded == {"command": "pay card [REDACTED] [REDACTED] && reboot"}


def test_the_parser_is_loaded_only_for_a_command_with_a_secret():
    program = """
import sys
from ledger._content.redaction import Redactor
from ledger._content.values import snapshot
for value in ({"command": "grep -r token src"}, {"text": "DB_PASSWORD=abc123"}, {"command": "DB_PASSWORD=abc123 ls"}):
    Redactor().value(snapshot(value), set())
    print("tree_sitter" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout

    assert printed.split() == ["False", "False", "True"]


def test_a_password_does_not_hide_the_program_of_a_list_of_words():
    assert stored({"password": "shutdown", "command": ["shutdown", "now"]})["command"] == ["shutdown", "now"]


def test_any_field_can_be_named_as_a_command():
    given = snapshot({"password": "rm -rf data", "line": "rm -rf data"})

    assert Redactor().value(given, set(), commands=["line"])[0] == {"password": MASK, "line": "rm -rf data"}


@pytest.mark.parametrize("noise", ["`<=", "$)", "a|", "a=(", "()"])
def test_the_parser_gives_up_on_text_that_would_take_it_hours(noise):
    rest = "\n" + noise * 80_000

    assert stored({"command": "TOKEN=abc123" + rest}) == {"command": "TOKEN=[REDACTED]" + rest}


def test_a_long_here_document_is_still_parsed():
    command = "cat > app.py <<'EOF'\n" + "print(a | b, (c))\n" * 5000 + "password = '§'\nEOF"

    assert stored({"command": command.replace("§", "salt&pepper")}) == {"command": command.replace("§", MASK)}


def test_the_manuals_examples_are_recorded_as_it_says():
    table = (ROOT / "docs/guides/secrets.md").read_text().partition("| Given | Recorded |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| `(.+?)` \| (?:`(.+)`|The same) \|$", table, re.M)

    assert len(rows) == 6
    assert [stored({"command": given})["command"] for given, _ in rows] == [shown or given for given, shown in rows]
