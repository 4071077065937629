"""What is taken for a secret, and what is left alone."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random
from string import ascii_letters, digits, punctuation

import pytest
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from pydantic import SecretStr

from ledger._content.redaction import MASK, Redactor
from ledger._content.scanning import search
from ledger._content.values import converted, snapshot
from tests.redaction.samples import made_up, mangled, missed, samples, stored
from tests.support import ROOT

CORPUS = ROOT.parent / "shared" / "corpus"


def test_every_secret_of_the_tuning_set_is_hidden():
    assert missed("tuned-secrets")[0] == []


def test_every_look_alike_of_the_tuning_set_is_kept():
    assert mangled("tuned-look-alikes")[0] == []


@pytest.mark.parametrize(("measure", "name"), [(missed, "fresh-secrets"), (mangled, "fresh-look-alikes")])
def test_at_most_a_tenth_of_the_fresh_set_goes_wrong(measure, name):
    wrong, tried = measure(name)

    assert len(wrong) <= tried / 10


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the recorded runs are not here")
def test_real_agents_logs_are_left_as_they_are():
    lines = [line for path in CORPUS.glob("*/*.json*") for line in path.read_text().splitlines()]

    assert len(lines) > 1000
    assert [line[:200] for line in lines if Redactor().text(line) != line] == []


def test_redacting_twice_changes_nothing_more():
    once = [stored(one.value) for one in samples("tuned-secrets")]

    assert [stored(value) for value in once] == once


@pytest.fixture(scope="module")
def private_keys():
    made = (rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1()))
    plain, locked = keys.NoEncryption(), keys.BestAvailableEncryption(b"made up")
    forms = [(keys.PrivateFormat.PKCS8, plain), (keys.PrivateFormat.TraditionalOpenSSL, locked)]
    pairs = [(key, *form) for key in made for form in forms]
    pairs += [(key, keys.PrivateFormat.OpenSSH, plain) for key in (*made, ed25519.Ed25519PrivateKey.generate())]
    return [key.private_bytes(keys.Encoding.PEM, *form).decode() for key, *form in pairs]


@pytest.mark.parametrize(
    "written",
    [
        str,
        json.dumps,
        lambda key: key.replace("\n", "\r\n"),
        lambda key: key.replace("\n", " "),
        lambda key: "tls:\n  key: |\n    " + key.replace("\n", "\n    "),
        lambda key: "".join(f"{number:6}→{line}\n" for number, line in enumerate(key.splitlines(), 1)),
        lambda key: "".join(f"-{line}\n" for line in key.splitlines()),
        lambda key: "".join(f"+{line}\n" for line in key.splitlines()),
        lambda key: " +\n".join(f'"{line}\\n"' for line in key.splitlines()),
        lambda key: key[:-60],
        lambda key: {"command": f"cat > key <<'EOF'\n{key}EOF\nssh -i key host"},
    ],
)
def test_a_real_private_key_is_hidden_however_it_is_written(private_keys, written):
    for key in private_keys:
        left = str(stored(written(key)))

        assert [line for line in key.splitlines() if len(line) >= 64 and line[:20] in left] == []


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("start", ["", "\ufeff", "# İstanbul → 東京 🙂\n"])
def test_line_endings_and_other_scripts_do_not_move_the_mask(start, ending):
    settings = start + ending.join(["DB_PASSWORD=§", "password: §", "secret = '§'", "user: zoë", ""])

    assert Redactor().text(settings.replace("§", "pässwörd7")) == settings.replace("§", MASK)


def test_a_secret_is_found_across_the_edge_of_a_window():
    for before in range(search._WINDOW - 12, search._WINDOW + 2):
        filler = "." * before

        assert stored([filler + " password=abc123", "b"]) == [f"{filler} password={MASK}", "b"]


def test_a_long_value_is_hidden_to_its_end():
    value = made_up("base20000", Random(1))

    for form in ("token=§ next", 'token="§" next', "--token § next", "Authorization: Bearer § next"):
        assert Redactor().text(form.replace("§", value)) == form.replace("§", MASK)


def test_a_secret_never_spans_two_texts():
    assert stored(["password=", "abc123", "curl -u", "a:b"]) == ["password=", "abc123", "curl -u", "a:b"]


def test_a_declared_secret_is_hidden_whatever_it_looks_like():
    given = snapshot({"pin": "${PIN}", "code": SecretStr("no"), "note": "no pin"})

    assert Redactor().value(given, set(), ["pin"]) == ({"pin": MASK, "code": MASK, "note": "no pin"}, True)


@pytest.mark.parametrize("name", ["password", "api_key", "clientSecret"])
def test_under_a_certain_name_only_an_unmistakable_reference_is_kept(name):
    random = Random(1)
    passwords = ["$Welcome1", "$WELCOME1", "$welcome", "%Xk9pQ2mv%", "<Xk9pQ2mv>", "{abc123}", "/abc/def1", "${A}b1"]
    passwords += ["".join(random.choices(ascii_letters + digits + punctuation, k=12)) for _ in range(3000)]
    references = ["${X}", "${db.password}", "{{ x }}", "${{ secrets.DB }}", "$DB_PASSWORD", "$S3_KEY", "%DB_PASS%"]

    assert [value for value in passwords + references if stored({name: value}) != {name: MASK}] == references


@pytest.mark.parametrize(
    "password", ["$Welcome1", "%Xk9pQ2mv%", "<Xk9pQ2mv>", "{abc123}", "Summer(2024)", "Xk9(pQ)2mv"]
)
@pytest.mark.parametrize("form", ["password=§", "DB_PASSWORD=§\nA=b", "password: §", '{"password": "§"}', "pwd=§;a=b"])
def test_a_password_in_text_may_look_like_a_variable_or_a_call(form, password):
    left = Redactor().text(form.replace("§", password))

    assert [at for at in range(len(password) - 2) if password[at : at + 3] in left] == []


@pytest.mark.parametrize(
    "value",
    [
        "varchar(255)",
        "String(128)",
        "generate(16)",
        "sha256(pw1)",
        "ask(user)",
        "{password1}",
        "{password!r}",
        "# none",
        "$password2",
    ],
)
def test_a_real_variable_or_call_is_kept(value):
    assert Redactor().text(f"password={value}") == f"password={value}"


def test_a_password_may_start_like_a_comment():
    assert Redactor().text("password=#L0pj7vkc1") == f"password={MASK}"


def test_noise_in_bytes_is_not_taken_for_a_secret():
    random = Random(1)
    image = converted(b"".join(random.randbytes(2000) + b"\xffpw=a1\xfe\x80b2\x01c3" for _ in range(200)))

    assert Redactor().value(image, set()) == (image.value(), False)


def test_every_process_redacts_alike():
    """A hook finds its earlier record by the redacted input. Here there are more secrets than can be learned."""
    program = """
from ledger._content.redaction import Redactor
from ledger._content.values import snapshot
given = [[f"token=made{n}up{n}", f"saw made{n}up{n} here"] for n in range(100)]
print(Redactor().value(snapshot(given), set()))
"""
    printed = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }

    assert len(printed) == 1


def test_no_text_makes_redaction_fail():
    random = Random(1)
    texts = [str(one.value) for one in samples("tuned-secrets") + samples("tuned-look-alikes")]
    for _ in range(2000):
        cuts = [text[random.randrange(len(text)) :][: random.randrange(60)] for text in random.sample(texts, 3)]
        text = random.choice(["", " ", "\n", "'", '"', "\\", "é", "\0"]).join(cuts)

        for cleaned in (Redactor().text(text), stored({"command": text})["command"]):
            # What is left is the text's own, in its order.
            at = 0
            for part in cleaned.split(MASK):
                at = text.index(part, at) + len(part)
            assert at <= len(text)


def test_the_sets_share_no_line():
    lines = [line for path in Path(__file__).parent.glob("sets/*.txt") for line in path.read_text().splitlines()]

    assert len(lines) == len(set(lines))
