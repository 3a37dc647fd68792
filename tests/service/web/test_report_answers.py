"""What a report tells a reader who is no analyst."""

import base64
import html
import re
from functools import cache
from uuid import uuid4

import numpy as np
import pytest

from service.cli.display import certificate_facts
from service.store.data_parts import DataPart
from service.store.history import History
from service.web import meaning, plots
from service.web.report import report
from service.web.residue import Residue
from tests.service.audit.problems import DEMAND, PROBLEMS, SHOP, data, problem, whole
from tests.service.harness import MACHINE
from tests.service.web.test_report import table_of
from wmdp.schemas import Tries
from wmdp_engine import certify
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.explain.recommendation import TITLES
from wmdp_engine.trusted.documents.certificate import Revocation
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.documents.policy import Policy

STATED = SHOP | {"state": [whole("stock", 6, outside="saturate")]}
WALK = {
    "type": "dynamics",
    "state": [whole("place", 3)],
    "action": [{"name": "stride", "values": [1, 2]}],
    "next": {"place": "min(place + stride, 3)"},
    "cost": "1 + stride / 10",
    "terminal": "place == 3",
}
SPARSE_LOG = {
    "type": "transitions",
    "state": [whole("wear", 9)],
    "action": [{"name": "work", "values": ["run", "fix"]}],
    "cost": "wear",
    "data": data(wear=[0, 1] * 20, work=["run", "fix"] * 20),
}
CASES = {
    "shop": problem(STATED, target_loss=1000),
    "few": problem(STATED | {"data": data(demand=DEMAND[:6])}, sample_advice=True),
    "poor": problem(STATED, policy={"rule": {"order": "0"}}),
    "doubted": PROBLEMS["discrete_doubted"],
    "relative": problem(STATED, target_relative_loss=0.01),
    "overflow": problem(
        STATED | {"state": [whole("stock", 6)], "next": {"stock": "order - demand"}}
    ),
    "walk": problem(WALK, {"type": "total"}),
    "free": problem(
        WALK | {"cost": "if(place == 0, 0.3, stride - 1)"}, {"type": "discounted", "discount": 0.9}
    ),
    "machine": MACHINE,
    "log": problem(SPARSE_LOG, sample_advice=True),
}


@cache
def result_of(name):
    return certify(CASES[name])


def page_of(name, **changes):
    result = result_of(name)
    certificate = result.certificate.model_copy(update=changes)
    alone = History(certificate.issued_at, "job", 0, "key", Tries(earlier=0, later=0, items=[]), [])
    return report(certificate, result.files, alone)


def text_of(page, start="<main>", end="</main>"):
    part = page[page.index(start) :].partition(end)[0]
    return " ".join(html.unescape(re.sub("^[^<]*>|<[^>]*>", " ", part)).split())


def numbers_in(text):
    return [float(each.replace(",", "")) for each in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("shop", "use"),
        ("few", "gather_data"),
        ("poor", "replace_policy"),
        ("doubted", "revise_model"),
    ],
)
def test_the_recommendation_comes_first_and_in_plain_words(name, action):
    page, certificate = page_of(name), result_of(name).certificate
    assert re.findall("<h2>(.*?)</h2>", page)[0] == TITLES[action]
    lead, said = text_of(page, 'id="recommendation"', "</section>"), certificate.recommendation
    for part in (said.policy, said.cost, said.next_step):
        assert "".join(part.replace("`", "").split()) in "".join(lead.split())
    assert bool(re.search(r'class="[^"]*\buse\b', page)) == (action == "use")
    assert not re.search(r'class="[^"]*\bcertified\b', page)
    assert not re.search(r"[a-z]_[a-z]|paired", re.sub("<code.*?</code>|<[^>]*>", "", main(page)))


def main(page):
    return page[page.index("<main>") :]


def test_a_revocation_cancels_the_recommendation():
    revocation = Revocation(reason="A faulty meter", revoked_at="2025-01-02T03:04:05Z")
    page = page_of("shop", revocation=revocation)
    assert re.findall("<h2>(.*?)</h2>", page)[0].startswith("Revoked")
    assert "A faulty meter" in text_of(page, 'id="revocation"', "</section>")
    assert TITLES["use"] not in page and 'class="lead use"' not in page
    assert result_of("shop").certificate.recommendation.next_step not in text_of(page)


def test_a_certificate_without_a_recommendation_gets_one():
    page = page_of("shop", recommendation=None, format=1)
    lead = text_of(page, 'id="recommendation"', "</section>")
    assert lead.startswith(TITLES["use"])
    assert text_of(page, 'class="headline"', "</p>") in lead


@pytest.mark.parametrize("name", ["shop", "few", "poor", "log"])
def test_the_percentage_follows_from_the_figures_beside_it(name):
    page = page_of(name)
    estimate = numbers_in(text_of(page, 'class="figures"', "</b>"))[0]
    loss, percent, *_ = numbers_in(text_of(page, 'id="loss"', "</div>"))
    certificate = result_of(name).certificate
    assert percent >= 100 * certificate.loss_bound / abs(certificate.value.estimate)
    assert percent == pytest.approx(100 * loss / estimate, rel=0.1)


def test_a_huge_percentage_is_shown_and_one_of_nothing_is_not():
    value = result_of("shop").certificate.value
    assert "2,277% of the estimate" in page_of("shop", loss_bound=22.765 * value.estimate)
    nothing = page_of("shop", value=value.model_copy(update={"estimate": 0.0}))
    assert "%" not in text_of(nothing, 'id="loss"', "</div>")


def test_a_relative_target_is_shown_with_its_own_base():
    result = result_of("relative")
    target, percent, base = numbers_in(text_of(page_of("relative"), 'id="target"', "</div>"))
    assert (target, base) == (1, pytest.approx(result.decisions.lower.min(), rel=1e-3))
    assert percent == pytest.approx(100 * result.certificate.loss_bound / base, rel=0.1)


@pytest.mark.parametrize("name", ["walk", "free", "machine"])
def test_an_optimal_policy_shows_no_rounding_error(name):
    page = page_of(name)
    assert result_of(name).certificate.loss_bound > 0
    assert "0 up to rounding" in text_of(page, 'id="loss"', "</div>")
    drawn = [base64.b64decode(each).decode() for each in re.findall('base64,([^"]*)', page)]
    labels = re.findall("<text.*?>(.*?)</text>", "".join(drawn))
    text = " ".join([text_of(page, end='id="record"'), *labels])
    assert labels and not re.search(r"\de[-−]\d|0\.0000", text)


def test_a_small_bound_that_is_no_rounding_stays():
    table = table_of([{"name": "s", "values": [0, 1]}], [0])
    table.estimate[:] = 1e9
    residue = Residue.of(table, 0.002, optimal=False)
    assert (residue.loss(0.002), residue.band(-0.001, 0.001)) == ("0.002", "-0.001 to 0.001")
    assert residue.loss(1e-11) == "0, up to rounding"
    assert [residue.cleared(each) for each in (8e-8, 9e-15)] == [8e-8, 0]
    assert residue.band(-8.7e-7, 8.663) == "0 to 8.663"


@pytest.mark.parametrize("name", ["walk", "free"])
def test_a_state_where_the_run_is_over_has_no_action(name):
    page = page_of(name)
    rows = dict(re.findall(r'<tr><td>(\d)</td><td>([^<]*)</td><td class="number">', page))
    assert [place for place, action in rows.items() if not action.isdigit()] == ["3"]
    assert "Blank where the run is over" in page


def test_a_plot_does_not_depend_on_the_action_of_an_ended_state():
    table, drawn = table_of([{"name": "s", "values": [0, 1, 2]}], [1, 2, 3]), []
    for last, ended in ((0, [0, 0, 1]), (2, [0, 0, 1]), (2, [0, 0, 0])):
        table.policy.table[2] = last
        drawn.append(plots.policy_plots(table, 2, np.array(ended, bool))[0].source)
    assert drawn[0] == drawn[1] != drawn[2]


def test_the_policy_and_the_data_advice_stand_above_the_plots():
    listed = "the log never visits 18 of 20 state-action pairs, which may lead anywhere"
    page = page_of(
        "log", warnings=[f"{listed}; the pairs that hold the bound up most are (a), (b)"]
    )
    places = [page.index(each) for each in ('id="policy"', "Where to sample next", "<figure>")]
    assert places == sorted(places)
    assert text_of(page, 'warning"', "</div>") == f"T{listed[1:]}."
    advice = result_of("log").certificate.sample_size
    assert f"{advice.recommended:,} samples" in text_of(page, 'id="sample-size"', "</section>")


@pytest.mark.parametrize(
    ("goal", "phrases"),
    [
        ({"type": "discounted", "discount": 0.95}, ["95%", "20 full", "12 a step", "most 0.156."]),
        ({"type": "discounted", "discount": 0.0}, ["next step alone"]),
        ({"type": "horizon", "steps": 24}, ["24 steps", "10 a step", "most 0.13."]),
        ({"type": "horizon", "steps": 2, "discount": 0.5}, ["1.5 full", "160 a step"]),
        ({"type": "average"}, ["one step in the long run"]),
        ({"type": "total"}, ["until the run ends"]),
    ],
)
def test_each_unit_is_explained(goal, phrases):
    text = meaning.unit_explained(Criterion(**goal), "cost", 240, 3.11)
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_gap_between_probabilities_is_put_in_runs():
    text = meaning.unit_explained(Criterion(type="probability", steps=5), "cost", 0.99, 0.0016)
    assert "stays safe for 5 steps" in text and "1.6 runs in 1,000" in text


def reading(**fields):
    return DataPart.of({"model": SHOP | {"data": fields}})


def column(name, **more):
    derive = {"demand": "sold / mean_before(sold, 7) + weekday(Date)", "sold": name}
    return reading(time="Date", derive=derive, **more)


@pytest.mark.parametrize(
    ("one", "other", "apart"),
    [
        (reading(where="item == 'rye'"), reading(where="open and ('bun' == Item)"), True),
        (reading(where="sku == 1"), reading(where="sku == 2"), True),
        (column("rye"), column("`white bun`"), True),
        (reading(), column("rye"), True),
        (reading(where="item == 'rye'"), reading(where="item == ' Rye' and demand < 5"), False),
        (reading(where="item == 'rye'"), reading(where="item == 'bun' or item == 'rye'"), False),
        (reading(where="item == 'rye'"), reading(where="not item == 'bun'"), False),
        (reading(where="day < 100"), reading(where="day < 200"), False),
        (reading(), reading(derive={"demand": "min(demand, 4)"}), False),
        (column("white_bun"), column("`White Bun` + rye"), False),
        (column("`+rye`"), column("`'+rye`"), False),
        (reading(where="item == '+rye'"), reading(where='item == "\'+rye"'), False),
        (column("rye"), reading(where="(("), False),
        (
            reading(where="k == 1", derive={"k": "day"}),
            reading(where="k == 2", derive={"k": "day + 1"}),
            False,
        ),
    ],
)
def test_only_data_that_surely_differ_are_apart(one, other, apart):
    assert one.apart_from(other) == other.apart_from(one) == apart


def test_an_overflow_is_told_once():
    certificate = result_of("overflow").certificate
    assert any("beyond its range" in warning for warning in certificate.warnings)
    printed = " ".join(str(fact) for _, fact in certificate_facts(certificate))
    for text in (text_of(page_of("overflow")), printed):
        assert text.count("beyond its range") == 1
    rarely = certificate.recommendation.model_copy(update={"next_step": "Use it."})
    assert text_of(page_of("overflow", recommendation=rarely)).count("beyond its range") == 1


def test_a_supplied_rule_is_quoted_once():
    assert text_of(page_of("poor"), 'id="policy"', "</section>").count("order = 0") == 1


def test_other_products_are_no_earlier_tries(server):
    rows = "".join(f"{item},{n},{uuid4()}\n" for item in ("rye", "bun") for n in (1, 2, 2, 3))
    dataset = server.upload(f"item,demand,note\n{rows}".encode())

    def product(where):
        return problem(SHOP | {"data": {"dataset": dataset, "where": where}})

    batch = server.submit_batch([product("item == 'rye'"), product("item == 'bun'")], wait=60)
    job = server.finish(batch["job_ids"][1])
    path = f"/v1/certificates/{job['certificate']['id']}"
    page = server.get(f"{path}/report").text
    assert 'id="earlier"' not in page and "1 other job read the same file" in text_of(page)
    assert server.read(f"{path}/tries")["earlier"] == 1
    for link in (f"/v1/jobs/{job['id']}/problem", f"/batches/{batch['id']}", "policy?format=c"):
        assert f'href="{link}"' in page

    again = server.certify(product("item == 'bun' and demand < 3"))
    page = server.get(f"/v1/certificates/{again['id']}/report").text
    assert "1 earlier try used the same data. The confidence does not cover" in text_of(page)
    listed = text_of(page, 'id="tries"', "</section>")
    assert [id in listed for id in batch["job_ids"]] == [False, True]


def test_a_report_has_log_out_only_where_there_are_keys(server, guarded):
    for each in (server, guarded):
        page = each.get(f"/v1/certificates/{each.certify(MACHINE)['id']}/report").text
        assert ("Log out" in page) == (each is guarded)


def test_a_huge_value_elsewhere_does_not_make_a_small_loss_rounding():
    policy = Policy([{"name": "state", "values": ["small", "huge"]}], [{"action": 0}], [0, 0])
    lower, upper = np.array([1.0, 1e9]), np.array([1.04, 1e9 + 500])
    residue = Residue.of(DecisionTable(policy, lower, lower, upper, upper - lower), 500, False)
    assert (residue.loss(0.04), residue.band(1.0, 1.04)) == ("0.04", "1 to 1.04")
