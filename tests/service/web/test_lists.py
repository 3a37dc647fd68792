"""The live lists and a batch's page in a browser, which reaches the server through a TLS proxy."""

import csv
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.service.harness import MACHINE, PLAN, SHOP, Hold
from tests.service.web.test_browser import HOSTILE

FEW_DATA = SHOP | {"sample_advice": False, "start": [{"stock": 0}]}
BAD_DATA = SHOP | {"model": SHOP["model"] | {"data": {"columns": {"demand": [1, HOSTILE]}}}}


@pytest.fixture
def home(server, behind_proxy):
    return behind_proxy(server)


@pytest.fixture
def mark():
    return uuid4().hex


def refresh(page):
    """As when its tab is looked at again, which saves waiting for the next turn."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_a_batch_is_one_entry_and_its_page_shows_every_failure(
    server, page, home, hold, mark, assert_fits
):
    single = server.run(MACHINE | {"name": f"single {mark}"})
    special = {1: FEW_DATA, 3: BAD_DATA, 10: hold.problem, 11: hold.problem, 22: BAD_DATA}
    problems = [special.get(n, MACHINE) | {"name": f"{HOSTILE} {n}"} for n in range(1, 31)]
    id = server.submit_batch(problems)["id"]
    page.goto(home)
    entry = page.locator(f"#batch-{id}")
    expect(entry).to_contain_text("9 of 30 done, 1 failed")
    expect(page.locator("#jobs tbody tr").first).to_contain_text(single["name"])
    assert_fits()

    entry.get_by_role("link").click()
    expect(page.locator("#tally")).to_have_text("9 of 30 done, 1 failed")
    expect(page.locator("#failures td.number")).to_have_text(["3"])
    assert_fits()
    hold.release()
    expect(page.locator("#tally")).to_have_text("30 of 30 done, 2 failed")
    expect(page.locator("#news")).to_contain_text("of 30 done")
    expect(page.locator("#failures td.number")).to_have_text(["3", "22"])
    expect(page.locator("#failures a")).to_have_text([f"{HOSTILE} 3", f"{HOSTILE} 22"])
    expect(page.locator("#failures tbody tr").last).to_contain_text("row 2: column 'demand'")
    counts = ["Use this policy: 27", "Gather more data: 1"]
    expect(page.locator("#recommendations a")).to_have_text(counts)
    expect(page.locator("#confidence")).to_contain_text("together with 95% confidence")
    expect(page.locator("#cancel")).to_have_count(0)
    updated = page.inner_text("#lists")
    page.reload()
    assert page.inner_text("#lists") == updated
    assert page.locator("img[src=x]").count() == 0

    page.get_by_role("link", name=counts[1]).click()
    expect(page.locator("#results td.number")).to_have_text(["1"])
    expect(page.locator("#results")).to_contain_text("at stock = 0")
    with page.expect_download() as saved:
        page.get_by_role("link", name="CSV").click()
    assert len(list(csv.DictReader(saved.value.path().read_text().splitlines()))) == 30


def test_a_large_batch_is_paged_and_cancelled(server, page, home, hold):
    id = server.submit_batch([hold.problem] * 120)["id"]
    page.goto(f"{home}/batches/{id}")
    for link, first, last in (("Next", 51, 100), ("Last", 101, 120), ("Previous", 51, 100)):
        page.get_by_role("link", name=f"{link} page of results").click()
        numbers = [str(number) for number in range(first, last + 1)]
        expect(page.locator("#results td.number")).to_have_text(numbers)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#tally")).to_have_text("0 of 120 done, 120 cancelled")
    assert page.url == f"{home}/batches/{id}"


def test_every_failure_of_many_can_be_reached(server, page, home):
    id = server.submit_batch([BAD_DATA] * 21, wait=60)["id"]
    page.goto(f"{home}/batches/{id}")
    page.get_by_role("link", name="Next page of failures").click()
    expect(page.locator("#failures td.number")).to_have_text(["21"])


def test_rows_advise_and_are_searched_and_filtered(server, page, home, mark):
    labels = {"labels": {"site": mark, "line": "a"}}
    poor = FEW_DATA | {"target_loss": 0.01, "policy": {"rule": {"order": "0"}}}
    missed = server.certify(poor | labels | {"name": f"Brötchen {mark}"})
    server.certify(MACHINE | labels | {"name": f"best {mark}"})
    gone = server.certify(MACHINE | {"name": f"gone {mark}"})
    server.post(f"/v1/certificates/{gone['id']}/revoke", json={"reason": "Old."})
    plan = server.run(PLAN | {"name": f"plan {mark}"})
    rows = page.locator("#certificates tbody tr")

    def ask(label, text):
        page.get_by_label(label, exact=True).fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.goto(home)
    ask("Search by name or id", f"BRÖTCHEN {mark}")
    assert (missed["verdict"], missed["target"]) == ("certified", "missed")
    expect(rows.locator(".badge")).to_have_text(["Replace this policy"])
    assert page.locator("#lists .certified, #lists .use").count() == 0
    share = 100 * missed["loss_bound"] / missed["value"]["estimate"]
    assert share <= float(rows.locator(".loss small").inner_text().split("%")[0]) < share + 1

    page.locator("#jobs").get_by_role("link", name=f"site = {mark}").click()
    expect(rows).to_contain_text(["optimal", "target missed"])
    expect(rows.last.locator(".policy")).to_have_text(missed["recommendation"]["policy"])
    for typed in (rows.first.locator(".about").inner_text(), mark):
        ask("Label", typed)
        expect(rows).to_have_count(2)

    page.get_by_label("Label", exact=True).clear()
    ask("Search by name or id", mark)
    assert page.get_attribute("#jobs tbody a", "href") == f"/jobs/{plan['id']}"
    for recommendation, revoked, name in (("use", "", "best"), ("", "true", "gone")):
        page.locator("[role=search] details").evaluate("details => details.open = true")
        page.select_option("[name=recommendation]", recommendation)
        page.select_option("[name=revoked]", revoked)
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#lists .subject > a")).to_have_text([f"{name} {mark}"] * 2)


def test_pages_lead_on_and_back(server, page, home, hold, mark):
    server.submit_batch([hold.problem | {"name": f"{mark} {n}"} for n in range(45)])
    page.goto(f"{home}/?search={mark}")
    steps = ("Older", 24), ("Older", 4), ("Newer", 24), ("Newer", 44), ("Older", 24)
    for link, first in steps:
        page.get_by_role("link", name=f"{link} jobs").click()
        expect(page.locator("#jobs .subject > a").first).to_have_text(f"{mark} {first}")
        assert ("cursor" in page.url) == (first != 44)
    server.post(f"/v1/batches/{server.read('/v1/jobs')['items'][0]['batch_id']}/cancel")


def test_an_update_keeps_the_focus_a_selection_the_scroll_and_what_is_typed(
    server, page, home, hold, mark
):
    old = server.run(MACHINE | {"name": f"old {mark}"})
    busy = server.submit(hold.problem | {"name": f"busy {mark}"})
    page.set_viewport_size({"width": 1280, "height": 200})
    page.goto(f"{home}/?search={mark}")
    page.get_by_label("Search by name or id").fill("half a thou")
    link, name = (page.locator(f"#job-{job['id']} .subject > a") for job in (busy, old))
    link.evaluate("link => link.focus()")
    page.evaluate("node => getSelection().selectAllChildren(node)", name.element_handle())
    link.evaluate("link => link.closest('tr').scrollIntoView()")
    top = link.bounding_box()["y"]

    server.run(MACHINE | {"name": f"new {mark}"})
    hold.release()
    expect(page.locator("#jobs .use")).to_have_count(3)
    expect(link).to_be_focused()
    assert link.get_attribute("href").endswith("/report")
    assert page.evaluate("getSelection().toString()") == old["name"]
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
    expect(page.get_by_label("Search by name or id")).to_have_value("half a thou")
    expect(page.locator("#news")).to_contain_text(mark)
    expect(page.locator("#held")).to_be_hidden()


@pytest.mark.parametrize("take", ["focus", "select_text"])
def test_a_row_in_use_is_held_and_the_page_says_so(server, page, home, tmp_path, mark, take):
    holds = [Hold(tmp_path / name) for name in "ab"]
    jobs = [server.submit(each.problem | {"name": mark}) for each in holds]
    for each in holds:
        each.solvers()
    page.goto(f"{home}/?search={mark}&status=running")
    rows = page.locator("#jobs tbody tr")
    getattr(page.locator(f"#job-{jobs[0]['id']} .subject > a"), take)()
    server.post(f"/v1/jobs/{jobs[1]['id']}/cancel")
    expect(rows).to_have_count(1)
    holds[0].release()
    expect(page.locator("#held")).to_be_visible()
    expect(rows).to_have_count(1)
    page.get_by_label("Search by name or id").click()
    expect(rows).to_have_count(0)
    expect(page.locator("#held")).to_be_hidden()


def test_a_page_says_when_the_server_is_away(page, home):
    page.goto(home)
    page.route("**/*", lambda route: route.abort())
    refresh(page)
    expect(page.locator("#stale")).to_be_visible()
    page.unroute("**/*")
    refresh(page)
    expect(page.locator("#stale")).to_be_hidden()


def test_a_slow_page_is_never_asked_for_twice_at_once(page, home):
    page.clock.install()
    page.goto(home)
    asked = []
    page.route("**/*", lambda route: asked.append(route))
    with page.expect_request("**/*"):
        refresh(page)
    page.clock.run_for("10:00")
    refresh(page)
    expect(page.locator("#stale")).to_be_visible()
    (late,) = asked
    late.continue_()
    expect(page.locator("#stale")).to_be_hidden()


def test_a_failure_is_worded_alike_wherever_it_shows(server, page, home, mark):
    model = SHOP["model"] | {"data": {"dataset": server.upload(b"demand\n1\n`2`\n")}}
    made = server.submit_batch([SHOP | {"name": mark, "model": model}], wait=60)
    for path, part in ((f"/?search={mark}", "#jobs"), (f"/batches/{made['id']}", "#failures")):
        page.goto(home + path)
        expect(page.locator(part)).to_contain_text("The table, row 3: column 'demand' holds '`2`'")
        expect(page.locator(f"{part} code")).to_have_text(["where"])
    job = f"/jobs/{made['job_ids'][0]}"
    assert "The table, row 3" in server.get(job).text
    page.goto(home + job)
    expect(page.locator("#table-faults")).to_contain_text("holds '`2`'")


def test_a_reader_cannot_cancel_and_an_open_page_follows_a_logout(
    guarded, page, behind_proxy, hold, log_in
):
    home, id = behind_proxy(guarded), guarded.submit_batch([hold.problem])["id"]
    log_in(f"{home}/batches/{id}", guarded.keys["read"])
    expect(page.locator("#tally")).to_have_text("0 of 1 done")
    expect(page.locator("#cancel")).to_have_count(0)
    reader = {"authorization": f"Bearer {guarded.keys['read']}"}
    assert guarded.post(f"/batches/{id}/cancel", headers=reader).status_code == 403

    other = page.context.new_page()
    other.goto(home)
    other.get_by_role("button", name="Log out").click()
    expect(other.locator("h1")).to_have_text("Log in")
    other.close()
    expect(page.locator("h1")).to_have_text("Log in")

    log_in(f"{home}/batches/{id}", guarded.keys["submit"])
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#tally")).to_have_text("0 of 1 done, 1 cancelled")
    page.goto(f"{home}/?search={id}")
    page.context.clear_cookies()
    refresh(page)
    page.wait_for_url(f"{home}/login?next=%2F%3Fsearch%3D{id}")
