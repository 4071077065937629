import pytest

from ledger import ConfigurationError, import_logs
from tests.importers.samples import calls, save, use
from tests.support import cli

TOOLS = """
[tools."get_*"]
action_class = "read"
server = "crm"

[tools.get_refund]
surface = "payments"
target = "order_id"
key = "refund:{order_id}"

[tools.Read]
surface = "notes"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_exact_name_beats_a_glob_and_what_is_left_out_stays_as_known(ledger, log, tmp_path, encoding):
    (tools := tmp_path / "tools.toml").write_text(TOOLS, encoding, newline="\r\n")
    used = [use("1", "get_refund", {"order_id": 7}), use("2", "get_user"), use("3", "Read", {"path": "a"})]

    import_logs(ledger, save(log, used), tools=tools)

    assert [(s.action_class, s.surface, s.server, s.said("targets")) for s in (c.started for c in calls(ledger))] == [
        (None, "payments", None, ["7"]),
        ("read", None, "crm", None),
        ("read", "notes", None, ["a"]),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[tools.refund]\nsurfce = 'a'", "tool 'refund': unknown key 'surfce'; did you mean 'surface'?"),
        ("[tools.refund]\naction_class = 'Read'", "did you mean 'read'?"),
        ("[tools.refund]\ntarget = 'order '", "no space at either end"),
        ("[tools.refund]\nkey = 'order'", "its key must be text that names fields of the input"),
        ("[tools.crm.find]\nsurface = 'a'", 'as in [tools."crm.find"]'),
        ("[refund]\nsurface = 'a'", "'refund' is not a table named [tools.NAME]"),
        ("[tools]\nrefund = 'read'", "it must be a table"),
        ("[tools.refund]\nsurface = \u201ca\u201d", "tools.toml:2: this is not valid TOML"),
    ],
)
def test_a_bad_map_is_refused_with_a_fix(ledger, log, tmp_path, text, expected):
    (tmp_path / "tools.toml").write_text(text)

    with pytest.raises(ConfigurationError) as refusal:
        import_logs(ledger, log, tools=tmp_path / "tools.toml")

    assert expected in str(refusal.value)


def test_a_tool_map_that_is_nested_too_deeply_is_refused_before_a_ledger_is_made(tmp_path):
    (tmp_path / "tools.toml").write_text("a = " + "[" * 3000)
    (tmp_path / "log.json").write_text("[]")

    done = cli("import", "log.json", "--tools", "tools.toml", cwd=tmp_path)

    assert (done.returncode, done.stderr.startswith("ledger: tools.toml: ")) == (2, True)
    assert not (tmp_path / "ledger.db").exists()
