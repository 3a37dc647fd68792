"""Nothing that needed a key stays in view after a logout, directly or through a TLS proxy."""

import re
from contextlib import suppress
from uuid import uuid4

import pytest
from playwright.sync_api import Error, expect

from tests.service.harness import MACHINE, PLAN, until

expect.set_options(timeout=60_000)


def test_back_shows_nothing_after_a_logout(guarded, address, page, log_in):
    name = str(uuid4())
    job = guarded.run(MACHINE | {"name": name})
    certificate = f"/v1/certificates/{job['certificate']['id']}"
    paths = [certificate, certificate + "/report", f"/v1/jobs/{job['id']}?format=json", "/v1/jobs"]
    log_in(address + "/", guarded.keys["read"])
    for path in paths:
        page.goto(address + path)
        assert name in page.content()
    page.goto(address + "/docs")
    page.get_by_role("button", name="Log out").click()
    expect(page).to_have_url(address + "/login")
    assert page.context.cookies() == []
    for _ in ["/docs", *paths, "/"]:
        page.go_back()
        assert page.url.startswith(address + "/login?next=")
        assert name not in page.content()


def test_the_back_forward_cache_gives_up_the_page_that_the_login_led_to(guarded, launch):
    """Users' browsers have that cache, and Playwright turns it off."""
    address, certificate = str(guarded.base_url), guarded.certify(MACHINE)
    report = f"{address}/v1/certificates/{certificate['id']}/report"
    with launch(ignore_default_args=["--disable-back-forward-cache"]) as browser:
        window = browser.new_context()
        tab, other = window.new_page(), window.new_page()
        tab.goto(report)
        tab.get_by_label("API key").fill(guarded.keys["read"])
        tab.keyboard.press("Enter")
        tab.wait_for_url(report)
        tab.goto(report.removesuffix("/report"))
        other.goto(address)
        other.get_by_role("button", name="Log out").click()
        other.wait_for_url(address + "/login")
        tab.evaluate("history.back()")

        def heading():
            # Playwright's own waiting does not see a page return from that cache.
            with suppress(Error):
                return tab.evaluate("document.querySelector('h1')?.textContent")

        assert until(heading) == "Log in"


def test_other_tabs_drop_what_they_show_and_what_was_typed(guarded, address, page, log_in):
    name = str(uuid4())
    made = guarded.submit_batch([PLAN | {"name": name}], wait=60)
    log_in(address + "/", guarded.keys["submit"])
    new_tab = page.context.new_page
    with new_tab() as front, new_tab() as job, new_tab() as batch:
        front.goto(address)
        front.get_by_label("Problem, in JSON or YAML").fill("a private draft")
        job.goto(f"{address}/jobs/{made['job_ids'][0]}")
        batch.goto(f"{address}/batches/{made['id']}")
        for tab in (front, job, batch):
            expect(tab.locator("main")).to_contain_text(name)
        page.get_by_role("button", name="Log out").click()
        for tab in (front, job, batch):
            expect(tab).to_have_url(re.compile(re.escape(address) + r"/login\?next="))
            assert name not in tab.content()
        assert front.evaluate("sessionStorage.length") == 0


@pytest.mark.parametrize("keep_host", [False, True])
def test_behind_a_proxy_the_cookie_is_secure_and_redirects_stay_there(
    guarded, page, log_in, behind_proxy, keep_host
):
    address, job = behind_proxy(guarded, keep_host), guarded.run(MACHINE)
    log_in(f"{address}/v1/jobs/{job['id']}", guarded.keys["read"])
    assert page.url == f"{address}/v1/certificates/{job['certificate']['id']}/report"
    (cookie,) = page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    page.goto(address + "/docs/")
    assert page.url == address + "/docs"


def test_a_wrong_address_gives_a_page_with_a_way_on(guarded, address, page, log_in, assert_fits):
    log_in(f"{address}/v1/certificates/{'f' * 90}/report", guarded.keys["read"])
    expect(page.locator("main")).to_contain_text("There is no certificate 'fff")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    assert_fits()
    page.get_by_role("link", name="Go to the front page").click()
    expect(page).to_have_url(address + "/")


def test_an_id_of_another_kind_leads_to_its_search(server, page):
    certificate = server.certify(MACHINE)
    page.goto(f"{server.base_url}/jobs/{certificate['id']}")
    page.get_by_role("link", name="Search for ids").click()
    expect(page.locator(f"#certificate-{certificate['id']}")).to_be_visible()
