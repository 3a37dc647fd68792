"""From the front page's form, by way of a job's page, to a report."""

import json
import re
from pathlib import Path
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.service.harness import MACHINE, PLAN, SHOP

EXAMPLES = Path(__file__).parents[3] / "examples"
REPORT = re.compile(r"/v1/certificates/([^/]+)/report$")
SHOP_YAML = """\
# our own shop
name: {name}
criterion: {{type: discounted, discount: 0.9}}
model:
  type: dynamics
  state: [{{name: stock, min: 0, max: 6, integer: true, outside: saturate}}]
  action: [{{name: order, min: 0, max: 6, integer: true}}]
  noise: [{{name: demand, min: 0, max: 6, integer: true}}]
  next: {{stock: stock + order - demand}}
  cost: order + 4 * max(demand - stock - order, 0)
  data: {{file: exports/sales.csv}}
"""

expect.set_options(timeout=60_000)


@pytest.fixture(autouse=True)
def new_user(window):
    yield
    window.set_storage_state({"cookies": [], "origins": []})


def problem_box(page):
    return page.get_by_label("Problem, in JSON or YAML")


def attach(page, name, content):
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    page.get_by_label("Attach a table").set_input_files(file)


def submit(page):
    page.get_by_role("button", name="Submit").click()


def landed(page, server):
    """The certificate whose report the page comes to."""
    expect(page).to_have_url(REPORT)
    return server.read(f"/v1/certificates/{REPORT.search(page.url)[1]}")


def test_an_example_by_keyboard_alone_on_a_phone(guarded, address, page, log_in, assert_fits):
    log_in(address, guarded.keys["submit"])
    assert_fits()
    page.locator("#new summary").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(problem_box(page)).to_have_value((EXAMPLES / "inventory.json").read_text())
    assert_fits()
    for role, name in (
        ("textbox", "Problem"),
        ("link", "demand.csv"),
        ("button", "Remove demand.csv"),
        ("button", "Attach a table"),
        ("button", "Submit"),
    ):
        page.keyboard.press("Tab")
        expect(page.get_by_role(role, name=name)).to_be_focused()
    page.keyboard.press("Enter")
    certificate = landed(page, guarded)
    assert page.url.startswith(address)
    assert certificate["submitted_by"] == "submit"
    assert certificate["data"][0]["dataset"] == guarded.upload(
        (EXAMPLES / "data/demand.csv").read_bytes()
    )


def test_each_fault_shows_at_its_field_and_nothing_is_lost(
    guarded, address, page, log_in, assert_fits
):
    name = str(uuid4())
    text = SHOP_YAML.format(name=name)
    in_problem, in_table = page.locator("#problem-faults"), page.locator("#table-faults")
    log_in(address, guarded.keys["submit"])
    problem_box(page).fill(text.replace("order, min", "order, mni"))
    submit(page)
    expect(in_table).to_contain_text("Attach 'sales.csv'")
    expect(page.get_by_label("Attach a table")).to_be_focused()

    for content, words in ((b"%PDF-1.7\n", "PDF"), (b"1\n" * 2**20, "up to 1 MB")):
        attach(page, "wrong.csv", content)
        submit(page)
        expect(in_table).to_contain_text(re.compile(f"wrong.csv: .*{words}"))

    attach(page, "<b>march.csv", b"demand\n1\n2\n99\n")
    submit(page)
    expect(in_problem).to_contain_text(re.compile(r"model.action\[0\].mni: unknown.* line 7"))
    expect(problem_box(page)).to_be_focused()
    expect(problem_box(page)).to_have_attribute("aria-invalid", "true")
    assert problem_box(page).evaluate("box => box.selectionStart") == text.index("action:")
    expect(in_table).to_be_empty()
    assert_fits()

    problem_box(page).fill(text)
    submit(page)
    expect(page).to_have_url(re.compile("/jobs/"))
    expect(in_table).to_contain_text("<b>march.csv, row 4: 'demand' is 99")
    expect(problem_box(page)).to_have_value(text)
    assert_fits()

    attach(page, "corrected.csv", b"demand\n1\n2\n3\n")
    page.get_by_role("button", name="Submit again").dblclick()
    assert landed(page, guarded)["name"] == name
    ours = [job["status"] for job in guarded.pages("/v1/jobs") if job["name"] == name]
    assert ours == ["succeeded", "failed"]


def test_a_lost_reply_keeps_the_form_and_makes_one_job(server, page):
    name = str(uuid4())
    page.goto(str(server.base_url))
    problem_box(page).fill(json.dumps(MACHINE | {"name": name}))
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    submit(page)
    expect(page.locator("#send-faults")).to_contain_text("cannot be reached")
    submit(page)
    certificate = landed(page, server)
    ours = [job["certificate"] for job in server.pages("/v1/jobs") if job["name"] == name]
    assert ours == [certificate]


def test_typed_text_outlives_an_example_and_a_reload_and_the_form_folds(server, page):
    page.goto(str(server.base_url))
    problem_box(page).fill("name: mine")
    page.get_by_label("Start from an example").select_option("inventory")
    expect(page.locator("#attached")).to_contain_text("demand.csv")
    problem_box(page).fill(SHOP_YAML.format(name="pasted over it"))
    expect(page.locator("#attached li")).to_have_count(0)
    page.get_by_label("Start from an example").select_option("")
    expect(problem_box(page)).to_have_value("name: mine")
    page.goto(f"{server.base_url}/?status=failed")
    expect(problem_box(page)).to_be_hidden()
    page.goto(str(server.base_url))
    expect(problem_box(page)).to_have_value("name: mine")

    problem_box(page).fill(json.dumps(MACHINE))
    submit(page)
    landed(page, server)
    page.goto(str(server.base_url))
    expect(problem_box(page)).to_be_hidden()
    page.get_by_text("Certify a problem").click()
    expect(problem_box(page)).to_be_empty()


def test_a_key_that_only_reads_is_told_before_it_types(guarded, page, log_in):
    log_in(str(guarded.base_url), guarded.keys["read"])
    expect(page.locator("#read-only")).to_contain_text("scope submit")
    expect(problem_box(page)).to_have_count(0)


def test_a_job_is_watched_cancelled_and_tried_again(
    guarded, address, page, log_in, hold, assert_fits
):
    batch = guarded.submit_batch([hold.problem])
    log_in(f"{address}/jobs/{batch['job_ids'][0]}", guarded.keys["submit"])
    expect(page.locator("#stage")).to_have_text("Held.")
    expect(page.get_by_role("link", name="Batch")).to_have_attribute(
        "href", f"/batches/{batch['id']}"
    )
    assert_fits()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("main")).to_contain_text("This job was cancelled")
    expect(problem_box(page)).to_have_value(re.compile("machine"))
    submit(page)
    expect(page.get_by_label("Progress")).to_have_attribute("value", "0.25")
    hold.release()
    assert landed(page, guarded)["labels"] == hold.problem["labels"]


def test_a_programs_failed_job_is_read_and_mended_in_the_browser(server, page):
    dataset = server.upload(b"demand\n1\n7\n")
    job = server.run(SHOP | {"model": SHOP["model"] | {"data": {"dataset": dataset}}})
    page.goto(f"{server.base_url}/v1/jobs/{job['id']}")
    expect(page.locator("#table-faults")).to_contain_text("row 3: 'demand' is 7")
    page.get_by_role("link", name="JSON").click()
    assert json.loads(page.inner_text("pre")) == job
    page.go_back()
    expect(page.locator("#attached li")).to_have_count(1)
    attach(page, "mended.csv", b"demand\n1\n6\n")
    submit(page)
    assert landed(page, server)["data"][0]["dataset"] == server.upload(b"demand\n1\n6\n")


def test_a_plan_is_told_in_words(server, page, assert_fits):
    job = server.run(PLAN)
    page.goto(f"{server.base_url}/v1/jobs/{job['id']}")
    words = f"{job['plan']['recommended']:,} samples guarantee a loss of at most 2,"
    expect(page.locator(".guarantee")).to_contain_text(words)
    assert_fits()


def test_the_references_example_with_a_data_set_works_as_it_says(site, page):
    server = site.serve()
    page.goto(f"{server.base_url}/docs")
    for operation in ("upload_dataset", "submit_job"):
        block = page.locator(f".opblock[id$={operation}]")
        block.locator(".opblock-summary-control").click()
        if operation == "submit_job":
            examples = block.locator(".examples-select select").first
            examples.select_option(examples.locator("option", has_text="dataset").inner_text())
            expect(block.locator("textarea")).to_have_value(re.compile('"dataset"'))
        with page.expect_response(lambda reply: reply.request.method == "POST") as reply:
            block.get_by_role("button", name="Execute").click()
        assert reply.value.status == 201, reply.value.text()
    certificate = server.finish(reply.value.json()["id"])["certificate"]
    assert certificate["name"] == "shop, from an uploaded table"
    page.get_by_role("link", name="Home").click()
    expect(page).to_have_url(f"{server.base_url}/")
