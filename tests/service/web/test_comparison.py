"""A baseline, a backtest, patches and tolerances, on the page and in the terminal."""

import numpy as np
import pytest

from service.cli.display import certificate_facts
from service.store.history import History
from service.web import plots
from service.web.report import report as page_of
from tests.engine.comparing.test_backtest import DEMAND, shop
from tests.engine.pipeline import changed
from tests.engine.truth import integer
from tests.service.web.test_browser import HOSTILE, report
from wmdp.schemas import Tries
from wmdp_engine import certify
from wmdp_engine.trusted.documents.certificate import Assumption, Tolerance


def test_a_report_compares_with_an_earlier_certificate(server, page, assert_fits):
    earlier = server.certify(shop(policy={"rule": {"order": "1"}}, baseline=None, backtest=None))
    certificate = server.certify(shop(baseline={"certificate": earlier["id"]}))
    page.goto(report(server, certificate))
    text = page.inner_text("#comparison")
    assert earlier["id"] in text and "saves at least" in text
    assert "50 held-out rows, 2024-05-30 to 2024-07-18" in text
    assert page.locator("#comparison figure img").count() == 2
    assert "The last 25% of the rows" in page.inner_text("#problem")
    assert_fits()


def test_a_report_describes_a_series_as_text(server, page, assert_fits):
    columns = {HOSTILE: (DEMAND >= 6).astype(int), "a": DEMAND * 0, "b": DEMAND * 0}
    problem = shop(columns, measures={HOSTILE: {"of": "order"}}, backtest={"from": "2024-06-01"})
    noise = integer("demand", 6) | {"censored": HOSTILE, "drift": 0.5, "given": ["a", "b"]}
    states = [integer("stock", 6), *({"name": name, "values": [0]} for name in "ab")]
    problem = changed(problem, noise=[noise], state=states) | {"start": None}
    page.goto(report(server, server.certify(problem)))
    text = page.inner_text("#problem")
    for words in ("given a and b", "drift of up to 0.5", f"where {HOSTILE} is 1", "column date"):
        assert words in text
    assert "the rule order = 2" in text and "from 2024-06-01 on" in text
    assert HOSTILE in page.inner_text("#comparison")
    assert_fits()


def test_patches_and_tolerances_are_shown(page, assert_fits):
    result = certify(shop())
    certificate, patch = result.certificate, {"name": HOSTILE}
    certificate.assumptions.append(Assumption(name="x", status="doubted", detail="d", patch=patch))
    certificate.tolerance = [Tolerance(noise="demand", drift=r, loss_bound=9 * r) for r in (1, 2)]
    facts = dict(certificate_facts(certificate))
    assert "onerror" in facts["patch"] and "9 at 1, 18 at 2" in facts["tolerance"]
    assert facts["improvement"].startswith("saves at least")
    assert "better than the baseline" in facts["backtest"]
    history = History(
        certificate.issued_at, "job", 0, "key", Tries(earlier=0, later=0, items=[]), []
    )
    page.set_content(page_of(certificate, result.files, history))
    assert "<script>alert(2)</script>" in page.inner_text(".patch")
    assert page.locator("#tolerance tbody tr").count() == 2
    assert_fits()


@pytest.mark.parametrize("seconds", [None, [0], [5, 5, 5], [9, 0, 3], np.arange(10**5) * 3600])
@pytest.mark.parametrize("policies", [1, 2])
def test_any_series_is_drawn(seconds, policies):
    times = None if seconds is None else np.array(seconds)
    paid = np.ones((policies, 4 if times is None else times.size))
    drawn = plots.backtest_plots(paid, times, "cost", False)
    assert len(drawn) == policies and all(len(each.source) < 10**5 for each in drawn)
