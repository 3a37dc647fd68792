"""What a report draws and prints, with no browser."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.web import numbers, plots, views
from tests.service.audit.problems import PROBLEMS
from tests.service.harness import refusal
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.policy import Policy


def table_of(axes, actions):
    size = np.prod([len(axis.get("values") or axis["edges"][1:]) for axis in axes])
    values = np.arange(size, dtype=float)
    policy = Policy(axes, [{"u": action} for action in actions], np.arange(size) % len(actions))
    return DecisionTable(policy, values, values - 1, values + 1, values / 2)


@given(st.floats(-1e300, 1e300))
def test_a_printed_bound_is_still_true(number):
    low, high = (show(number).replace(",", "") for show in (numbers.at_least, numbers.at_most))
    assert float(low) <= number <= float(high)
    assert Decimal(high) - Decimal(low) <= abs(Decimal(repr(number))) / 100


def test_a_confidence_is_never_rounded_up():
    assert [numbers.percent(c) for c in (0.95, 0.9999999, 1.0)] == ["95%", "99.99999%", "100%"]


def test_a_view_runs_through_the_given_cell_in_rising_order():
    axes = [
        {"name": "day", "values": ["mon", "tue"]},
        {"name": "size", "values": [5, 1, 3]},
        {"name": "x", "edges": [0, 1, 2, 3, 4]},
    ]
    policy = table_of(axes, [0]).policy
    cut = views.view(policy, policy.locate({"day": "tue", "size": 1, "x": 0.5})[0], 2)
    assert cut.held == "day = tue"
    assert cut.cells.tolist() == [
        [policy.locate({"day": "tue", "size": size, "x": x + 0.5})[0] for size in (1, 3, 5)]
        for x in range(4)
    ]


@pytest.mark.parametrize(
    ("axes", "actions"),
    [
        ([{"name": "s", "values": [0]}], ["only"]),
        ([{"name": "s", "values": ["a"]}, {"name": "x", "edges": [0, 1]}], [1.5]),
        ([{"name": "s", "values": [1, "two", 3.5]}], [0, "b"]),
        ([{"name": "s", "values": list(range(200_000))}], list(range(300))),
        ([{"name": "状態", "values": [f"名\x7f{i}" for i in range(3000)]}], ["$a", "b$"]),
        ([{"name": n, "edges": list(range(601))} for n in "xy"], [f"a{i}" for i in range(400)]),
        (
            [{"name": n, "edges": np.geomspace(1, 50, 301).tolist()} for n in "xy"],
            np.linspace(-1, 1, 30_000).tolist(),
        ),
        ([{"name": n, "edges": [-1e100, 0, 1e100]} for n in "xyz"], [-1e100, 1e-100]),
    ],
)
def test_any_policy_gives_small_plots(axes, actions):
    table = table_of(axes, actions)
    drawn = plots.policy_plots(table, 0) + plots.value_plots(table, 0, "cost")
    assert len(drawn) >= 2
    assert all(1000 < len(plot.source) < 400_000 for plot in drawn)


@pytest.mark.parametrize("sizes", [(1000,), (500, 2)])
def test_a_plot_of_many_cells_hides_no_large_loss_bound(sizes):
    axes = [{"name": f"x{size}", "edges": list(range(size + 1))} for size in sizes]
    table, drawn = table_of(axes, [0]), []
    for cell in (0, 1000 // sizes[0], 500):  # the first two are drawn as one
        table.loss_bound[:] = np.where(np.arange(1000) == cell, 9, 1)
        drawn.append(plots.value_plots(table, 0, "cost")[-1].source)
    assert drawn[0] == drawn[1] != drawn[2]


def timed(steps, *axes):
    return table_of(
        [{"name": "step", "values": list(range(steps)), "default": 0}, *axes], [0, 1, 2]
    )


@pytest.mark.parametrize(
    ("sizes", "titles"),
    [
        ((1,), ["Policy: u", "Cost", "Loss bound in each state"]),
        ((4,), ["Policy: u", "Cost", "Estimated cost", "Loss bound in each state"]),
        ((4, 3), [*["Policy: u"] * 2, "Cost", *["Estimated cost"] * 2, "Loss bound in each state"]),
    ],
)
def test_a_horizon_is_drawn_by_step(sizes, titles):
    table = timed(1000, *({"name": f"x{n}", "edges": list(range(n + 1))} for n in sizes))
    drawn = plots.policy_plots(table, 0) + plots.value_plots(table, 0, "cost")
    assert [plot.title for plot in drawn] == titles
    assert views.over_time(table.policy, 0).scales[0].name == "step"
    assert views.worst_cell(table.policy, table.loss_bound, None) == np.prod(sizes) - 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sizes", [(5,), (900,), (30, 20)])
def test_states_with_no_bound_are_left_blank(sizes):
    table = table_of([{"name": f"x{n}", "values": list(range(n))} for n in sizes], [0])
    for array in (table.estimate, table.upper, table.loss_bound):
        array[1::2] = np.inf
    drawn = plots.value_plots(table, 0, "cost")
    assert len(drawn) > 1 and all("may be infinite" in plot.caption for plot in drawn)


def test_a_report_is_the_same_each_time_and_lists_the_policy(server):
    path = "/v1/certificates/" + server.certify(PROBLEMS["discrete"])["id"]
    first, second = (re.sub("as of .*? UTC", "", server.get(f"{path}/report").text) for _ in "12")
    assert first == second
    listed = re.findall(r'<tr><td>(\d)</td><td>(\d)</td><td class="number">', first)
    policy = server.read(f"{path}/policy")
    orders = [policy["actions"][action]["order"] for action in policy["table"]]
    assert listed == [(str(stock), str(order)) for stock, order in enumerate(orders)]
    refusal(server.get("/v1/certificates/none/report"), 404)


@pytest.mark.parametrize(
    "query", ["since=soon", "cursor=x", "status=lost", "status=failed&verdict=doubted"]
)
def test_a_bad_filter_is_explained_on_the_page(server, query):
    reply = server.get(f"/?{query}")
    assert (reply.status_code, 'role="alert"' in reply.text) == (422, True)
