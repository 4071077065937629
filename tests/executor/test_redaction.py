import pytest

from ledger._content.redaction import Redactor
from ledger._content.values import snapshot

FILL = "a1B2" * 10


@pytest.mark.parametrize(
    "secret",
    [
        *(
            prefix + FILL
            for prefix in ("sk-", "sk_live_", "rk_test_", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza")
        ),
        *(prefix + FILL for prefix in ("hf_", "npm_", "whsec_")),
        "AKIA" + "A1" * 8,
        f"eyJ{FILL}.{FILL}.{FILL}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{FILL}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_well_known_shape_is_hidden_anywhere(secret):
    cleaned, changed = Redactor().value(snapshot({"note": f"use {secret} now", secret: 1}), set())

    assert (cleaned, changed) == ({"note": "use [REDACTED] now", "[REDACTED]": 1}, True)


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("DB_PASSWORD=abc next", "DB_PASSWORD=[REDACTED] next"),
        ('{"client_secret": "a b"}', '{"client_secret": "[REDACTED]"}'),
        ("{'apiKey': 'abc'}", "{'apiKey': '[REDACTED]'}"),
        ("-H 'Authorization: Basic abc='", "-H 'Authorization: [REDACTED]'"),
        ("/x?access_token=abc&page=2", "/x?access_token=[REDACTED]&page=2"),
        ("mysql --password abc -v", "mysql --password [REDACTED] -v"),
        ("postgres://u:p@ss@host/db", "postgres://[REDACTED]@host/db"),
        ("sent Bearer abc123def456", "sent Bearer [REDACTED]"),
    ],
)
def test_a_named_secret_is_hidden_inside_text(text, cleaned):
    assert Redactor().text(text) == cleaned


@pytest.mark.parametrize(
    "value",
    [
        {"max_tokens": 5, "page_token": "p2", "nextToken": "p3", "key": "name", "password": None},
        "ssh://git@example.test/repo and https://example.test/@me",
        "the bearer certificate was a task-force-of-considerable-length",
        "if token == other: pass",
    ],
)
def test_what_only_looks_secret_is_kept(value):
    assert Redactor().value(snapshot(value), set()) == (value, False)


def test_a_secret_is_found_as_a_pair_or_after_a_flag():
    value = {"env": [{"name": "API_TOKEN", "value": "a"}], "argv": ["x", "--api-key", "b", "c"]}

    cleaned, _ = Redactor().value(snapshot(value), set())

    assert cleaned == {
        "env": [{"name": "API_TOKEN", "value": "[REDACTED]"}],
        "argv": ["x", "--api-key", "[REDACTED]", "c"],
    }


@pytest.mark.parametrize(
    "given",
    [
        "https://bob:fake-pw1@example.test",
        "MCP_API_KEY=fake-pw1",
        "sent Bearer fake-pw1",
        "Authorization: ApiKey fake-pw1",
        "password=b'fake-pw1'",
        "Server=db;Pwd=fake-pw1;",
        {"Authorization": ["Bearer fake-pw1"]},
        {"credentials": {"pw": "fake-pw1"}},
        {"api_keys": ["fake-pw1"]},
        [["Authorization", "Basic fake-pw1"]],
        ["it is fake-pw1", "token=fake-pw1"],
    ],
)
def test_a_secret_that_the_input_gave_away_is_hidden_wherever_it_is_repeated(given):
    known = set()

    cleaned, _ = Redactor().value(snapshot(given), known)

    assert "fake-pw1" not in repr(cleaned)
    assert Redactor().text("login failed for fake-pw1", known) == "login failed for [REDACTED]"


def test_a_password_is_hidden_whatever_characters_it_has():
    assert Redactor().text("db://bob:a/b#c@host/x") == "db://[REDACTED]@host/x"
    assert Redactor().text(repr("a\\b\\c"), {"a\\b\\c"}) == "'[REDACTED]'"
    assert Redactor().text("http://host:8080/a@b") == "http://host:8080/a@b"
