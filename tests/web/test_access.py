"""Who is answered, and what may be written."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ledger._server.server import ROUTES
from projections._oversight import approvals
from tests.support import cli, connect
from tests.web.conftest import Viewer
from tests.web.scenes import support


def test_only_static_assets_answer_without_the_token(viewer, scene):
    routes = [re.sub(r"\{\w+\}", "last", route.path) for route in ROUTES]

    for path in [*routes, "/nowhere", "/static/", "/static/nothing.css", "/static/%2e%2e/guard.py"]:
        for method in ("GET", "POST"):
            answer = viewer.stranger(path, method)
            assert (answer.status_code, scene.run in answer.text) == (401, False), path
    for wrong in ("", "é", viewer.token[:-1], viewer.token + "x"):
        assert viewer.stranger("/", params={"token": wrong}).status_code == 401
        assert viewer.stranger("/metrics", headers={"Authorization": f"Bearer x{wrong}".encode()}).status_code == 401
    assert "Bearer TOKEN" in viewer.stranger("/api/runs").json()["error"]
    assert viewer.stranger("/static/base.css").status_code == 200


@pytest.mark.parametrize(
    ("asked", "sent_to"),
    [
        ("/inbox?page=2&", "/inbox?page=2"),
        ("//example.com/?", "/example.com/"),
        ("/%5Cexample.com?", "/%5Cexample.com"),
    ],
)
def test_the_token_is_swapped_for_a_cookie_without_leaving_the_site(viewer, asked, sent_to):
    answer = viewer.stranger(f"{asked}token={viewer.token}")

    cookie, *attributes = answer.headers["set-cookie"].split("; ")
    assert (answer.status_code, answer.headers["location"]) == (303, sent_to)
    assert cookie.startswith(f"ledger_{viewer.base.rpartition(':')[2]}=") and viewer.token not in cookie
    assert {"HttpOnly", "SameSite=strict"} <= set(attributes)
    assert viewer.stranger("/", headers={"Cookie": cookie}).status_code == 200


def test_another_host_or_origin_is_refused_even_with_the_token(viewer):
    for host in ("example.com", "127.0.0.1.example.com", "localhost:1@example.com"):
        assert viewer.get("/", headers={"Host": host}).status_code == 400
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        assert viewer.get("/api/runs", headers={"Origin": origin}).status_code == 403
    assert viewer.get("/", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"}).status_code == 200


def test_every_answer_has_a_strict_policy(viewer):
    for answer in (viewer.get("/"), viewer.get("/nowhere"), viewer.get("/api/runs"), viewer.stranger("/")):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_an_answer_needs_the_forms_secret_a_name_and_a_waiting_call(viewer, scene, ledger):
    path, form, head = f"/inbox/{scene.asked}/approve", {"csrf": viewer.csrf, "by": "dana"}, ledger._store.head()

    refusals = [
        viewer.get(path, "POST", data={"by": "dana"}),
        viewer.get(path, "POST", data={**form, "csrf": viewer.token}),
        viewer.get(path, "POST", data=form, headers={"Origin": "https://example.com"}),
        viewer.get(path, params=form),
        viewer.get(path, "POST", data={**form, "by": " "}),
        viewer.get(path, "POST", data={**form, "by": "support"}),
        viewer.get("/inbox/last/approve", "POST", data=form),
        viewer.get(f"/inbox/{scene.doubted}/resolve", "POST", data={**form, "effect": "maybe"}),
    ]

    assert [answer.status_code for answer in refusals] == [403, 403, 403, 405, 400, 409, 404, 400]
    assert ledger._store.head() == head
    assert [viewer.get(path, "POST", data=form).status_code for form in (form, {**form, "by": "ravi"})] == [303, 409]
    assert approvals(ledger)[0].approved_by == "dana"


def test_answers_are_recorded_on_either_store(serve, desk, location):
    with desk.open(location) as ledger:
        scene, viewer = support(ledger), serve(location)

        viewer.get(f"/inbox/{scene.asked}/approve", "POST", data={"csrf": viewer.csrf, "by": "dana"})

        assert ledger.resume(scene.asked).output == "refunded 400"
        for path in ("/", f"/runs/{scene.run}", f"/runs/{scene.run}/diff", f"/calls/{scene.asked}", "/metrics"):
            assert viewer.get(path).status_code == 200


def test_read_only_writes_nothing_at_all(serve, desk, sqlite_path, ledger_home):
    def files():
        found = [*Path(sqlite_path).parent.rglob("*"), *ledger_home.rglob("*")]
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in found}

    with desk.open(sqlite_path) as ledger:
        scene = support(ledger)
    before, viewer = files(), serve(sqlite_path, read_only=True)

    for route in (route for route in ROUTES if "GET" in route.methods):
        assert viewer.get(re.sub(r"\{\w+\}", "last", route.path)).status_code == 200, route.path
    refusal = viewer.get(f"/inbox/{scene.asked}/approve", "POST", data={"by": "dana"})

    assert (refusal.status_code, "read-only" in refusal.text) == (403, True)
    assert 'method="post"' not in viewer.get("/inbox").text
    assert files() == before


def test_a_store_that_may_only_be_read_is_served_as_read_only(serve, desk, postgres_url):
    with desk.open(postgres_url) as ledger:
        support(ledger)

    role = postgres_url.rpartition("=")[2]
    with connect(postgres_url) as raw:
        raw.execute(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {role} TO {role}")
        raw.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {role} TO {role}")

    as_role = postgres_url.replace("postgres@", f"{role}@")
    for url in (as_role, f"{postgres_url}&options=-cdefault_transaction_read_only%3Don"):
        viewer = serve(url)
        assert "Refund order 1042" in viewer.get("/").text
        assert "takes no answers" in viewer.get("/inbox").text


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_prints_its_address_first_and_never_logs_the_token(scene, sqlite_path, stop):
    command = [sys.executable, "-m", "ledger", "serve", "--port", "0", "--db", sqlite_path]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=buffered) as process:
        try:
            viewer = Viewer(process.stdout.readline().strip())
            answer = viewer.stranger(f"/?token={viewer.token}", follow_redirects=True)
        finally:
            process.send_signal(stop)
        rest, messages = process.communicate()

    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", viewer.url)
    assert scene.run in answer.text
    assert (process.returncode, rest, viewer.token in messages, "Traceback" in messages) == (0, "", False, False)


def test_the_command_says_why_it_cannot_start(ledger, sqlite_path, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli("serve", "--db", sqlite_path, "--port", taken.getsockname()[1])
    absent = cli("serve", "--db", tmp_path / "none.db")

    assert (busy.returncode, busy.stdout, "already in use" in busy.stderr) == (1, "", True)
    assert (absent.returncode, "there is no ledger" in absent.stderr, (tmp_path / "none.db").exists()) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("line", "absent", "extra"),
    [
        ("serve", "jinja2 markupsafe", "web"),
        ("serve", "starlette uvicorn", "web"),
        ("export --format html --run last", "jinja2 markupsafe", "web"),
        ("serve --policy policy.toml", "fastapi", "server"),
        ("serve --policy policy.toml", "google.rpc", "server"),
    ],
)
def test_without_the_extra_it_is_named_with_the_command_that_adds_it(scene, sqlite_path, line, absent, extra):
    program = f"import sys, ledger._cli; sys.modules.update(dict.fromkeys({absent.split()})); ledger._cli.main()"

    done = subprocess.run(
        [sys.executable, "-c", program, *line.split(), "--db", sqlite_path], capture_output=True, text=True
    )

    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert f"needs the '{extra}' extra" in done.stderr and "pip install" in done.stderr
