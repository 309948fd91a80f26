import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.console.console import KEY, PREDICT_KEY, Console
from tests.skipping import unavailable
from tests.stack import PATIENCE

# The first is the same engine without the browser around it, so a new page costs far less.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
# Chromium otherwise calls its maker's hosts at every start.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def server(stack):
    started = stack.start_api(api_workers=1, api_key=KEY, api_keys=f"{PREDICT_KEY}:predict")
    yield started
    started.kill()


@pytest.fixture(scope="package")
def http(server):
    headers = {"Authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=PATIENCE, trust_env=False) as client:
        yield client


@pytest.fixture(scope="package")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        unavailable("The console's tests need Chromium on PATH.")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def stranger(browser, server):
    """A console that has no key yet. A script error, a breach of policy or another host fails the test."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        console = Console(context.new_page(), server.url)
        yield console
    assert console.faults == []
    assert [url for url in console.requested if not url.startswith(f"{server.url}/")] == []


@pytest.fixture
def console(stranger):
    stranger.page.add_init_script(f"sessionStorage.setItem('bnserve.key', '{KEY}')")
    return stranger


@pytest.fixture
def imported(http, name):
    """Registers a network file under the test's `name`."""

    def register(content, **fields):
        answer = http.post(f"/v1/models/{name}/import", files={"file": content}, data=fields)
        assert answer.status_code == 201, answer.text
        return name

    return register
