"""A real browser: WMDP_TEST_BROWSER, or a Chromium on the path."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = {"desktop": 1280, "phone": 360}


@pytest.fixture(scope="module")
def window():
    """One for all of a file's tests, since a new window takes seconds and a new tab does not."""
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("WMDP_TEST_BROWSER") or next(filter(None, found), None)
    if path is None:
        pytest.skip("no browser: install chromium, or set WMDP_TEST_BROWSER to its path")
    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=path).new_context()
        window.new_page()  # or it would close with each test's tab
        yield window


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
            assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.width > 300)")

    return check
