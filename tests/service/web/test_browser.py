"""The pages in a browser, at the widths of a desktop and of a phone."""

import base64
import re
from uuid import uuid4
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.service.audit import problems
from tests.service.audit.problems import PROBLEMS
from tests.service.harness import MACHINE, PLAN
from tests.service.plants import CHANCE, DRIFT, OWN_GAIN, PROMISE, ROTOR, SEASON, TRAP

HOSTILE = "</title></td>\"'><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}&lt;$^$"

expect.set_options(timeout=60_000)


def report(server, certificate):
    return f"{server.base_url}/v1/certificates/{certificate['id']}/report"


@pytest.mark.parametrize(
    ("name", "plots", "words"),
    [
        ("finite_total_table", 2, "Total reward"),
        ("finite_total_uncertain", 2, "none: it ends here"),
        ("finite_reference", 2, "Against the reference model"),
        ("discrete", 4, "Loss bound against samples"),
        ("discrete_given", 4, "day in quiet, busy"),
        ("discrete_supplied_rule", 3, "order = 6 - stock"),
        ("continuous_unknowns", 3, "Fitted parameters"),
        ("continuous_known_law", 3, "name = norm"),
        ("continuous_independent_noise", 4, "Estimated discounted cost"),
        ("log_discrete", 4, "Where to sample next"),
    ],
)
def test_a_report_of_each_kind(server, page, assert_fits, name, plots, words):
    certificate = server.certify(PROBLEMS[name])
    page.goto(report(server, certificate))
    assert page.inner_text(".guarantee") == certificate["summary"]
    assert words in page.inner_text("main")
    assert page.locator("figure img").count() >= plots
    assert page.locator("#methods tbody tr").count() == len(certificate["bounds"])
    assert certificate["method"] in page.inner_text("#methods .best")
    assert f"wmdp certificates bundle {certificate['id']}" in page.inner_text("#verify")
    assert_fits()


@pytest.mark.parametrize(
    ("problem", "policy_plots", "phrases"),
    [
        (ROTOR, 1, ["the actions’ whole range", "1, any value", "3, and wraps around"]),
        (OWN_GAIN, 1, ["covers the rule itself", "60 cells and a range of actions"]),
        (DRIFT, 0, ["The plant has no input", "30 cells and no actions", "2, and saturates"]),
    ],
)
def test_a_report_of_a_plant(server, page, assert_fits, problem, policy_plots, phrases):
    page.goto(report(server, server.certify(problem)))
    text = page.inner_text("main")
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert "listed actions" not in page.locator("p.note").first.inner_text()
    assert page.locator("figure", has_text="Policy:").count() == policy_plots
    assert "Refinement = the cells are the problem's own" in page.text_content("#methods")
    assert_fits()


@pytest.mark.parametrize(
    ("problem", "phrases"),
    [
        (SEASON, ["Cost over 9 steps", "Remaining cost", "means over the problem’s start states"]),
        (CHANCE, ["chance that a run reaches the goal within 5 steps", "none: it ends here"]),
        (TRAP, ["may be infinite", "no bound"]),
        (PROMISE, ["demand > stock + order", "at most 0.2", "meet the limits"]),
    ],
)
def test_a_report_of_each_objective(server, page, assert_fits, problem, phrases):
    page.goto(report(server, server.certify(problem)))
    text = page.inner_text("main")
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert not re.search(r"\b(nan|inf)\b", text)
    assert_fits()


def test_a_saved_report_stands_alone_and_prints(server, page, assert_fits, tmp_path):
    file, asked = tmp_path / "report.html", []
    file.write_bytes(server.get(report(server, server.certify(PROBLEMS["discrete"]))).content)
    page.on("request", lambda request: asked.append(request.url))
    page.goto(file.as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [file.as_uri()]
    assert_fits()
    page.emulate_media(media="print")
    expect(page.locator("nav")).to_be_hidden()
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_doubts_come_first(server, page, assert_fits):
    page.goto(report(server, server.certify(PROBLEMS["discrete_doubted"])))
    statuses = page.locator("#assumptions .badge").all_inner_texts()
    assert statuses[0] == "doubted"
    assert statuses == sorted(statuses, key=["doubted", "declared", "proved"].index)
    doubt, figures = (page.locator(part).first.bounding_box() for part in (".notice", ".figures"))
    assert doubt["y"] < figures["y"]
    assert_fits()


def test_a_report_shows_tries_and_when_it_was_in_force(server, page, assert_fits):
    dataset = server.upload(f"demand,note\n1,{uuid4()}\n2,\n2,\n".encode())
    shop = problems.problem(problems.SHOP | {"data": {"dataset": dataset}}, series=str(uuid4()))
    failed, earlier = server.run(shop | {"labels": {"script": "raise"}}), server.run(shop)
    certificate, later = server.certify(shop), server.certify(shop)
    server.post(f"/v1/certificates/{certificate['id']}/activate")
    page.goto(report(server, certificate))
    assert "2 before this one, and 1 since" in page.inner_text("#tries")
    assert page.locator("#tries code").all_inner_texts() == [earlier["id"], failed["id"]]
    expect(page.locator(".badge.force")).to_be_visible()

    server.post(f"/v1/certificates/{later['id']}/activate")
    server.post(f"/v1/certificates/{certificate['id']}/revoke", json={"reason": "Too few days."})
    page.reload()
    expect(page.locator(".badge.force")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("Too few days.")
    assert re.search("In force from .* UTC to .* UTC", page.inner_text("#record"))
    assert_fits()

    page.goto(f"{server.base_url}/?dataset={dataset}")
    expect(page.locator("#jobs tbody tr")).to_have_count(4)
    shown = page.locator("#certificates .badge").all_inner_texts()
    assert shown[1:3] == ["in force", "revoked"]


def test_the_front_page_follows_a_job_to_its_report(server, page, assert_fits, hold):
    name = str(uuid4())
    server.run(PLAN)
    server.submit(hold.problem | {"name": name})
    page.goto(str(server.base_url))
    row = page.locator("#jobs tr", has_text=name)
    expect(row.locator("progress")).to_have_attribute("value", "0.25")
    expect(page.locator("#jobs")).to_contain_text("Plan: ")
    assert_fits()
    hold.release()
    expect(row).to_contain_text("succeeded")
    page.locator("#certificates").get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_have_text(name)
    with page.expect_download() as bundle:
        page.get_by_role("link", name="Bundle").click()
    assert bundle.value.path().read_bytes().startswith(b"PK")


def test_the_front_page_filters_and_pages(server, page, assert_fits):
    mark = str(uuid4())
    server.submit_batch([MACHINE | {"labels": {"run": mark}}] * 22, wait=60)
    page.goto(str(server.base_url))
    page.get_by_text("Filter").click()
    page.get_by_label("Label").fill(f" run={mark} ")
    page.get_by_label("From (UTC)").fill("2020-01-01")
    page.get_by_label("Verdict").select_option("certified")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#jobs")).to_have_count(0)
    expect(page.locator("tbody tr")).to_have_count(20)
    assert_fits()
    page.get_by_role("link", name="Older certificates").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name="Newer certificates").click()
    expect(page.locator("tbody tr")).to_have_count(20)
    assert "cursor" not in page.url
    page.get_by_label("Status of the job").select_option("failed")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#lists").get_by_role("alert")).to_contain_text("keep one")


def test_html_stays_text_on_every_page(server, page, assert_fits):
    long = HOSTILE + "W" * 100
    model = {
        "type": "transitions",
        "state": [{"name": long, "values": [HOSTILE, "<b>"]}],
        "action": [{"name": "<i>", "values": [HOSTILE, "<u>"]}],
        "cost": f"`{long}` == '<b>'",
        "data": {"columns": {long: [HOSTILE, "<b>"] * 9, "<i>": [HOSTILE] * 18}},
    }
    named = {"name": long, "series": long, "labels": {HOSTILE: HOSTILE}, "sample_advice": True}
    problem = problems.problem(model, start=[{long: HOSTILE}], **named)
    model["data"]["where"] = f"`{HOSTILE}` > 0"
    assert server.run(problem)["status"] == "failed"
    del model["data"]["where"]
    certificate = server.certify(problem)
    server.post(f"/v1/certificates/{certificate['id']}/revoke", json={"reason": HOSTILE})

    for path, params in (
        ("/login", {"next": HOSTILE}),
        ("/", {}),
        ("/", {"series": long, "label": f"{HOSTILE}={HOSTILE}"}),
        (report(server, certificate), {}),
    ):
        page.goto(str(server.build_request("GET", path, params=params).url))
        assert page.locator("img[src=x], u").count() == 0
        scripts = page.locator("script").all_text_contents()
        assert bool(scripts) == (path == "/")
        assert not any("alert(2)" in script for script in scripts)
        if path == "/login":
            assert page.input_value("[name=next]") == HOSTILE
        else:
            assert long in page.inner_text("main")
        assert_fits()
    assert page.title().startswith(long)
    svg = base64.b64decode(page.get_attribute("figure img", "src").partition(",")[2])
    assert "<b>" in ElementTree.fromstring(svg).itertext()


def test_logging_in_and_out(guarded, page, assert_fits):
    certificate = guarded.certify(MACHINE)
    page.goto(report(guarded, certificate))
    assert_fits()
    for key in ("wrong", guarded.keys["read"]):
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("main")).to_contain_text("unknown" if key == "wrong" else "for admin")
    page.get_by_role("link", name="wmdp").click()
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("h1")).to_have_text("Log in")
