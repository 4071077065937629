import re
import shutil
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from ledger._server.server import prepared
from projections import Bundle
from tests.support import missing
from tests.web.scenes import Desk, support

PATIENCE_MS = 90_000


class Viewer:
    def __init__(self, url):
        self.url = url
        self.base, _, self.token = url.partition("/?token=")

    def stranger(self, path, method="GET", **options):
        with httpx.Client(trust_env=False, timeout=120, verify=False) as client:
            return client.request(method, self.base + path, **options)

    def get(self, path, method="GET", headers=None, **options):
        return self.stranger(
            path, method, headers={"Authorization": f"Bearer {self.token}", **(headers or {})}, **options
        )

    @property
    def csrf(self):
        return re.search(r'name="csrf" value="([^"]+)"', self.get("/inbox").text)[1]


@contextmanager
def _serving(location, read_only):
    with prepared(location, port=0, read_only=read_only) as (url, server, listener):
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Viewer(url)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    """The real server, on a free port."""
    with ExitStack() as stack:

        def serve(location, read_only=False):
            source = stack.enter_context(location) if isinstance(location, Bundle) else str(location)
            return stack.enter_context(_serving(source, read_only))

        yield serve


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def ledger(desk, sqlite_path):
    with desk.open(sqlite_path) as ledger:
        yield ledger


@pytest.fixture
def scene(ledger):
    return support(ledger)


@pytest.fixture
def viewer(serve, ledger, sqlite_path):
    return serve(sqlite_path)


# For a module only: while Playwright runs, this thread has an event loop, which other tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*quiet, "--no-proxy-server"])


@pytest.fixture
def visit(browser, serve):
    """Opens an address. A script's error, a breach of the page's policy or a request to elsewhere fails the test."""
    contexts, faults = [], []

    def visit(url, **options):
        contexts.append(browser.new_context(**options))
        page, home = contexts[-1].new_page(), url.partition("?")[0]
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
