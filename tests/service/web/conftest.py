"""A real browser: WMDP_TEST_BROWSER, or a Chromium on the path."""

import os
import shutil
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.service.web.proxy import self_signed, tls_proxy

WIDTHS = {"desktop": 1280, "phone": 360}


@pytest.fixture(scope="module")
def launch():
    """Starts a browser, which ends with the file's tests."""
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("WMDP_TEST_BROWSER") or next(filter(None, found), None)
    if path is None:
        pytest.skip("no browser: install chromium, or set WMDP_TEST_BROWSER to its path")
    with sync_playwright() as playwright:
        yield partial(playwright.chromium.launch, executable_path=path)


@pytest.fixture(scope="module")
def window(launch):
    """One for all of a file's tests, since a new window takes seconds and a new tab does not."""
    window = launch().new_context(ignore_https_errors=True)  # the proxy signs for itself
    window.new_page()  # or it would close with each test's tab
    return window


@pytest.fixture
def page(window):
    """The test fails if a script raises, the page's policy blocks anything, or a dialog opens."""
    page, faults = window.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    window.clear_cookies()
    assert faults == []


@pytest.fixture
def assert_fits(page):
    """At each width, nothing needs scrolling sideways and every plot is drawn, large enough."""

    def check():
        for width in WIDTHS.values():
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("header").bounding_box()["height"] < 60, "it takes two lines"
            assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.width > 300)")

    return check


@pytest.fixture
def behind_proxy(tmp_path):
    """`behind_proxy(guarded)` starts a TLS proxy before that server, and gives its address.

    That is `https://localhost:PORT`, with no slash. The proxy sends X-Forwarded-Proto, -Host and
    -For, and the server's own address as `Host`, or with `keep_host=True` the browser's.
    """
    with ExitStack() as proxies:
        yield lambda server, keep_host=False: proxies.enter_context(
            tls_proxy(server.port, self_signed(tmp_path), keep_host)
        )


@pytest.fixture(params=["direct", "proxy"])
def address(request, guarded, behind_proxy):
    """Of the server with API keys: its own, and then a TLS proxy's."""
    return behind_proxy(guarded) if request.param == "proxy" else str(guarded.base_url)


@pytest.fixture
def log_in(page):
    """`log_in(url, key)` opens that address in `page`, by way of the login."""

    def enter(url, key):
        page.goto(url)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda now: urlsplit(now).path != "/login")

    return enter
