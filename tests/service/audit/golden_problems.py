"""Problems whose golden bundles reach the trusted code that those of `problems` leave out.

They record how the bundles were made. A bundle holds its own problem and data, so a change here
changes no bundle. Data are seeded.
"""

import numpy as np

from tests.service.audit.problems import (
    AVERAGE,
    COUNTS,
    DEMAND,
    FITTED,
    HEATER,
    KERNEL,
    LOG,
    MACHINE,
    SHOP,
    TOTAL,
    UNCERTAIN,
    WEEK,
    data,
    noise,
    problem,
    real,
    whole,
)

MYOPIC = {"type": "discounted", "discount": 0.5}

# The release's examples, certified as they are.
EXAMPLES = [
    "inventory",
    "inventory_lead_time",
    "inventory_own_policy",
    "inventory_weekdays",
    "machine_log",
    "tank_log",
    "thermostat",
    "thermostat_known_noise",
    "thermostat_unknowns",
    "two_rooms",
]


def seeded(seed):
    return np.random.default_rng(seed)


def dynamics(**fields):
    return {"type": "dynamics", **fields}


def named(name, *values):
    return {"name": name, "values": list(values)}


def known(law, parameters, **fields):
    return {"name": "w", "distribution": {"name": law, **parameters}, **fields}


def counted(**columns):
    return data(**columns) | {"repeats": "seen"}


# Expressions. Each term moves the cost or the state, so a looser enclosure fails its bundle.

SMOOTH = HEATER | {
    "next": {"x": "0.4 * tanh(x) + 0.2 * sin(2 * x + w) + 0.5 * u + w / (2 + cos(x)) * 0.5"},
    "cost": (
        "exp(-x * x) + log(3 + x) + sqrt(4 + x + w) + (x + 3)^0.5 + x / (3 + x) + cos(3 * x)"
        " + 0.1 * x * x * (1 - x) + min(x, w) - max(x, u) + clip(+x, -1, 1) + sin(u) / 3"
    ),
}
POWERS = HEATER | {
    "cost": (
        "0.1 * x^3 + (x + 3)^-2 + (x + 3)^1.5 + 2^x + (x + 3)^(0.3 * w) + (u + 2)^0.3 + u^3"
        " + (x + 3) * (x + 4) / -5 + (2 * u + 3)^-1 + (x - 3)**2 / (x - 4) + if(u > 0, x, -x)"
        " + mod(x + 3, 10) + floor((x + 3) / 10) + 1 / 3"
    ),
}
JUMPS = HEATER | {
    "constants": {"step": 0.7, "tariff": [3, 1, 4, 1, 5], "fee": [[1, 2, 0], [0, 3, 1], [2, 0, 4]]},
    "cost": (
        "mod(x, step) + mod(u, -0.75) + floor(x) - ceil(2 * x) + round(x + w)"
        " + tariff[floor(x + 2)] + fee[round(x / 2 + 1)][floor(2 * w + 1)] + if(x > w, x, 1)"
        " + (-1 < x <= 1 and not u == 0) + (x >= 1.5 or w) + (floor(x) != 0) + (floor(x) == u)"
        " + clip(1 / x, -2, 2) + clip((x - 3)^floor(x + 2), -5, 5) + floor(x) * ceil(w)"
    ),
}
EXTREME_SIZES = HEATER | {
    "noise": [{"name": "w", "tail": {"subgaussian": 0.3}}],
    "cost": "x * 1e-200 * 1e200 + u^2 * 1e150 / 1e150 + x / 1e-150 / 3e150 + min(abs(u * w), 1)",
}
SHIFTS = dynamics(
    state=[
        whole("queue", 5),
        named("shift", "early", "late", "night"),
        named("last", "night", "early", "late"),
    ],
    action=[named("crew", "small", "large"), whole("overtime", 1)],
    noise=[whole("arrivals", 6)],
    constants={"wage": [1, 1.5, 2.5], "rate": [[2, 2, 1], [4, 3, 3]], "fine": [0, 1, 2, 4, 7, 9]},
    next={
        "queue": "queue + arrivals - rate[crew][shift] - overtime",
        "shift": "mod(position(shift) + 1, 3)",
        "last": "shift",
    },
    reward="10 - wage[shift] * (overtime + 2 * (crew == 'large')) - fine[queue] - (last == shift)",
    data=data(arrivals=DEMAND),
)

# Noise.

STORE = SHOP | {
    "noise": [],
    "next": {"stock": "stock + order - w"},
    "cost": "max(stock + order - w, 0) + 4 * clip(w - stock - order, 0, 6)",
    "data": None,
}
DEPOT = dynamics(
    state=[whole("stock", 19)],
    action=[whole("order", 4)],
    next={"stock": "stock + order - floor(w / 500)"},
    cost="abs(stock - 8) + order / 2 + min(w, 4000) / 1000",
)
_WIDE = seeded(10).binomial(4000, seeded(11).uniform(0.1, 0.5, 900))
_X, _Y = noise(12, 1.2, 600), noise(13, 1.2, 600)
_U = seeded(14).integers(-1, 2, 600)
TWO_FITTED = dynamics(
    state=[real("x", 3, cells=10), real("y", 3, cells=8, weight=0.5)],
    action=HEATER["action"],
    noise=[real("w", 0.4), real("v", 0.4)],
    unknowns=[real("a", 1), real("b", 1), real("c", 1), real("d", 1)],
    next={"x": "x * a - -b * u / 2 + w", "y": "if(u > 0, c, d) * y + 0.2 * x - 2 * v"},
    cost="x^2 + abs(y)",
    data=data(
        x=_X,
        y=_Y,
        u=_U,
        next_x=(0.5 * _X + 0.4 * _U + noise(15, 0.4, 600)).round(4),
        next_y=(np.where(_U > 0, 0.6, 0.3) * _Y + 0.2 * _X - 2 * noise(16, 0.4, 600)).round(4),
    ),
)
_LEVEL, _KICK = seeded(17).integers(-6, 7, 400), seeded(18).integers(-2, 3, 400)
_PUSH = seeded(19).integers(-1, 2, 400)
LOGGED_INTEGERS = dynamics(
    state=[whole("x", 12, min=-12)],
    action=[whole("u", 1, min=-1)],
    noise=[whole("w", 2, min=-2)],
    unknowns=[{"name": "b", "min": 0, "max": 4}],
    next={"x": "x + b * u + w"},
    cost="abs(x)",
    data=data(x=_LEVEL, u=_PUSH, next_x=_LEVEL + 2 * _PUSH + _KICK),
)
WEATHER = SHOP | {
    "noise": [named("sky", "sun", "cloud", "rain")],
    "constants": {"demand": [4, 2, 1]},
    "next": {"stock": "stock + order - demand[sky]"},
    "cost": "abs(stock + order - demand[sky]) + (sky == 'rain') * order",
    "data": data(sky=seeded(20).choice(["sun", "cloud", "rain"], 500, p=[0.5, 0.3, 0.2])),
}
TANK = dynamics(
    state=[{"name": "x", "min": 0, "max": 1}],
    action=[named("u", 0)],
    next={"x": "x - 2"},
    cost="x",
    model_error=0.2,
)


def scattered(width):
    """Each bin of noise leads to a run of about `width` states."""
    return dynamics(
        state=[whole("s", 6 * width + 3)],
        action=[whole("u", 1)],
        noise=[{"name": "w", "min": 0, "max": 1}, {"name": "v", "min": 0, "max": 1}],
        next={"s": f"floor({6 * width} * w) + 3 * u"},
        cost="abs(s - 30) / 20 + 0.1 * u * v",
        data=data(w=seeded(21).random(300).round(3), v=seeded(22).random(300).round(3)),
    )


def two_markets(top):
    """1,200 pairs of state and action, times (top + 1)² joint values of noise."""
    return dynamics(
        state=[whole("stock", 11)],
        action=[whole("order", 99)],
        noise=[whole("demand", top), whole("price", top)],
        independent_noise=True,
        next={"stock": "min(stock + order, 11) - floor(demand / 20)"},
        cost="abs(min(stock + order, 11) - 6) * price / 100",
        data=data(
            demand=seeded(23).binomial(top, 0.5, 500), price=seeded(24).binomial(top, 0.4, 500)
        ),
    )


# 700 values of noise, and 700,000 points at which the cost's jump is measured.
WAREHOUSE = dynamics(
    state=[whole("stock", 99)],
    action=[whole("order", 9)],
    noise=[whole("demand", 699)],
    next={"stock": "floor(stock / 2) + 5 * order - floor(demand / 20)"},
    cost="abs(stock - 40) / 10 + order / 4 + 5 * (demand > 7 * (stock + order))",
    data=data(demand=seeded(25).binomial(699, seeded(26).uniform(0.1, 0.9, 2000))),
)
# Its images are so varied that their runs of cells are merged into fewer boxes.
TANGLE = dynamics(
    state=[real(name, 1, cells=11) for name in "abcd"],
    action=[named("u", 0.6, 1.7)],
    next={
        a: f"sin(3 * u * {b} * {c} + 2 * {d} * {a})"
        for a, b, c, d in ("abcd", "bcda", "cdab", "dabc")
    },
    cost="a + b",
)
# Rounding to so few cells makes the learned values steeper than the true ones.
STEEP = dynamics(
    state=[real("x", 2, cells=9)],
    action=[named("u", 0)],
    next={"x": "0.3 * x"},
    cost="x",
)

# Finite models.


def chances(seed, states, successors, actions=2):
    """As [state][action][next], in multiples of 1/1000."""
    rng, kernel = seeded(seed), np.zeros((states, actions, states))
    for row in kernel.reshape(-1, states):
        shares = 1 + rng.multinomial(1000 - successors, rng.dirichlet(np.ones(successors)))
        row[rng.choice(states, successors, replace=False)] = shares / 1000
    return kernel


def arrays(kernel, costs):
    return {"layout": "state-action-next", "transitions": kernel.tolist(), "costs": costs.tolist()}


def finite(seed, states, successors, **fields):
    costs = seeded(seed).integers(0, 10, (states, 2))
    return {"type": "finite", **arrays(chances(seed, states, successors), costs), **fields}


def rival(seed, states, successors):
    return arrays(chances(seed, states, successors), seeded(seed).integers(0, 10, (states, 2)))


def ring(states, successors, **fields):
    """A table in which each action leads to the next few states."""
    state, action, step = np.indices((states, 2, successors)).reshape(3, -1)
    table = data(
        state=state,
        action=action,
        next_state=(state + (1 + action) * step) % states,
        probability=np.full(state.size, 1 / successors),
        cost=(state * (3 + 4 * action)) % 11,
    )
    return {"type": "finite", "table": table, **fields}


def points(seed, states, dimensions=2):
    return seeded(seed).uniform(0, 10, (states, dimensions)).round(2).tolist()


def mixing(states):
    """Rows so alike that the kernel's constant is below 1."""
    grid = [[state % 10, state // 10] for state in range(states)]
    kernel = np.broadcast_to(0.95 * chances(30, states, 14)[0], (states, 2, states)).copy()
    kernel += 0.05 * np.eye(states)[:, None]
    costs = np.array([[x + y, 9 - x] for x, y in grid])
    return {"type": "finite", **arrays(kernel.round(6), costs), "coordinates": grid, "metric": "l2"}


RADIUS = {"uncertainty": {"kernel_radius": 0.05, "cost_error": 0.01}}
LATTICE = [[x, y] for y in (3, 0, 1) for x in (0, 2, 5, 6)]
_HOPS = np.abs(np.subtract.outer(range(9), range(9)))
UNTIDY = {
    "type": "finite",
    "table": counted(
        state=[10, 10, 10, 10, 20, 20, 20, 30],
        action=[1, 1, 1, 2.5, 1, 1, 2.5, 2.5],
        next_state=[10, 20, 20, 30, 10, 30, 20, 10],
        probability=[0.25, 0.25, 0.25001, 1, 0.5, 0.5, 1, 1],
        cost=[1, 2, 4, 3, 0, 5, 2, 1],
        seen=[2, 1, 1, 1, 1, 1, 1, 1],
    ),
}
TRANSPOSED = {
    "type": "finite",
    "layout": "action-state-next",
    "transitions": [[[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], [[1, 0, 0]] * 3],
    "rewards": [[[4, 3, 0], [4, 2, 1], [1, 0, -2]], [None, [-1, 0, 0], [-3, -2, -1]]],
    "coordinates": [2, 0, 1],
    "uncertainty": {"kernel_radius": [[0.01, None], [0.05, 0], [0.1, 0.02]]},
}
_DOOR = {
    "layout": "state-action-next",
    "transitions": [
        [[0.5, 0.4, 0.1], [0, 0.8, 0.2]],
        [[0.2, 0.2, 0.6], [0, 0.5, 0.5]],
        [[0, 0, 1]] * 2,
    ],
    "costs": [[1, 2], [3, 2], [0, 0]],
}
DOOR = {"type": "finite", "terminal": [2], **_DOOR}

# Logs.


def plane_log(rows):
    x, y, u = noise(40, 1, rows), noise(41, 1, rows), seeded(42).integers(0, 2, rows)
    after_x = 0.3 * x + 0.4 * u - 0.2 + noise(43, 0.4, rows)
    after_y = 0.3 * y + noise(44, 0.6, rows)
    paid = np.abs(x) + 0.2 * u + seeded(45).uniform(0, 0.5, rows)
    columns = {"next_x": after_x.round(2), "next_y": after_y.round(2), "paid": paid.round(2)}
    return data(x=x, y=y, u=u, **columns)


def tallied_log(visits):
    """Two discrete axes. One pair is never tried."""
    level, lamp, u, next_level, next_lamp = np.indices((4, 2, 2, 4, 2)).reshape(5, -1)
    law = np.exp(-np.abs(next_level - level + 2 * u - 1)) * np.where(next_lamp == lamp, 3, 1)
    law = law.reshape(-1, 8) / law.reshape(-1, 8).sum(axis=1, keepdims=True)
    seen = seeded(46).multinomial(visits, law).ravel()
    kept = (seen > 0) & ~((level == 0) & (lamp == 1) & (u == 1))
    names = np.array(["off", "on"])
    columns = {"level": level, "lamp": names[lamp], "u": u, "seen": seen}
    columns |= {"next_level": next_level, "next_lamp": names[next_lamp]}
    return {
        "type": "transitions",
        "state": [whole("level", 3), named("lamp", "off", "on")],
        "action": [whole("u", 1)],
        "cost": "level + u / 2 + (lamp == 'on')",
        "data": counted(**{name: column[kept] for name, column in columns.items()}),
    }


PLANE = {
    "type": "transitions",
    "state": [real("x", 1), real("y", 1, weight=0.5)],
    "action": [whole("u", 1)],
    "cost": {"column": "paid", "min": 0, "max": 2},
    "lipschitz": {"cost": 1, "kernel": 0.3},
    "data": plane_log(4000),
}
_FROM, _TO = np.indices((11, 110)).reshape(2, -1)
SHUFFLE = {
    "type": "transitions",
    "state": [whole("row", 10), whole("column", 9)],
    "action": [named("u", 0)],
    "cost": "row + column",
    "data": counted(
        row=_FROM,
        column=_FROM % 10,
        u=0 * _FROM,
        next_row=_TO // 10,
        next_column=_TO % 10,
        seen=seeded(47).integers(1, 400, _TO.size),
    ),
}

# Policies of the user's own.

STOCK_TABLE = {"table": data(stock=range(7), order=[4, 3, 2, 1, 0, 0, 0])}
CELL_TABLE = {"table": data(x=[-1.5, -0.5, 0.5, 1.5], u=[1, 0, 0, -1])}
CURVED_RULE = (
    "clip(round(-x / 1.5 - (x + 3)^-1 + 0.1 * (x + 3)^1.5 + lean[x > 0] + if(x < -1, 0.2, 0)"
    " + 0.1 * log(x + 3)), -1, 1)"
)

MORE_PROBLEMS = {
    "expressions_smooth": problem(SMOOTH),
    "expressions_powers": problem(POWERS),
    "expressions_jumps": problem(JUMPS),
    "expressions_extreme_sizes": problem(EXTREME_SIZES),
    "expressions_named": problem(SHIFTS, start=[{"queue": 0, "shift": "early", "last": "night"}]),
    "expressions_pole": problem(
        HEATER
        | {"constants": {"strict": 1}, "cost": "if(strict, x * x, 0) + clip(1 / (x - 0.05), -1, 1)"}
    ),
    "allowed_inside_a_cell": problem(HEATER | {"allowed": "x + u < 2.3"}),
    "allowed_where_defined": problem(SHOP | {"cost": "abs(stock - 3) + 1 / (7 - stock - order)"}),
    "known_discrete_narrow": problem(STORE | {"noise": [known("poisson", {"mu": 2.5})]}),
    "known_discrete_wide": problem(DEPOT | {"noise": [known("nbinom", {"n": 6, "p": 0.005})]}),
    "known_discrete_radius": problem(
        STORE | {"noise": [known("binom", {"n": 6, "p": 0.4}, radius=0.05, **whole("w", 6))]}
    ),
    "known_discrete_far_from_zero": problem(DEPOT | {"noise": [known("poisson", {"mu": 1200})]}),
    "known_truncated": problem(
        HEATER | {"noise": [known("laplace", {"scale": 0.3}, min=-0.6, max=0.9)], "data": None}
    ),
    "known_with_unknowns": problem(
        FITTED | {"noise": [known("uniform", {"loc": -0.3, "scale": 0.6}, **real("w", 0.3))]}
    ),
    "known_truncated_with_unknowns": problem(
        FITTED | {"noise": [known("norm", {"scale": 0.3}, **real("w", 0.31))]}
    ),
    "known_radius_with_unknowns": problem(
        LOGGED_INTEGERS
        | {
            "noise": [
                known("binom", {"n": 6, "p": 0.5, "loc": -3}, radius=0.3, **whole("w", 2, min=-2))
            ]
        }
    ),
    "known_unbounded_integer_radius": problem(
        STORE
        | {
            "noise": [known("poisson", {"mu": 2.5}, radius=0.02, integer=True)],
            "cost": "stock + clip(w - order, 0, 6)",
        }
    ),
    "known_one_value": problem(
        STORE | {"noise": [known("binom", {"n": 2, "p": 0.1}, radius=0.02, **whole("w", 0))]}
    ),
    "noise_moment_tail": problem(
        HEATER | {"noise": [{"name": "w", "tail": {"moment": 4, "bound": 0.02}}]}
    ),
    "noise_unbounded": problem(HEATER | {"noise": [{"name": "w"}]}),
    "noise_unbounded_joint": problem(
        HEATER
        | {
            "noise": [
                {"name": "w", "tail": {"subgaussian": 0.3}},
                {"name": "v", "min": 0, "tail": {"moment": 2, "bound": 0.2}},
            ],
            "next": {"x": "0.5 * x + u + w - v"},
            "data": data(w=noise(2, 0.5), v=np.abs(noise(3, 0.5))),
        }
    ),
    "noise_wide_integer": problem(DEPOT | {"noise": [whole("w", 4000)], "data": data(w=_WIDE)}),
    "noise_clustered_integer": problem(
        DEPOT | {"noise": [whole("w", 4000)], "data": data(w=seeded(27).binomial(4000, 0.25, 900))}
    ),
    "noise_700_values": problem(WAREHOUSE, MYOPIC),
    "noise_named": problem(WEATHER),
    "noise_tied_samples": problem(HEATER | {"data": data(w=noise(2, 0.5).round(1))}),
    "noise_billion_draws": problem(
        SHOP
        | {"data": counted(demand=[0, 1, 3, 6], seen=[1000, 4 * 10**8, 6 * 10**8 - 2000, 1000])}
    ),
    "noise_given_what_actions_change": problem(
        WEEK | {"next": WEEK["next"] | {"day": "if(order > 2, 'busy', 'quiet')"}}
    ),
    "noise_given_continuous": problem(
        HEATER
        | {
            "state": [real("x", 2, cells=24), named("day", "quiet", "busy")],
            "noise": [real("w", 0.5, given="day")],
            "next": HEATER["next"] | {"day": WEEK["next"]["day"]},
            "data": data(w=noise(2, 0.5), day=["quiet", "busy"] * 150),
        }
    ),
    "unknowns_joint_noise": problem(TWO_FITTED),
    "unknowns_integer": problem(LOGGED_INTEGERS),
    "unknowns_without_noise": problem(
        FITTED | {"noise": [], "next": {"x": "a * x + b * u"}, "model_error": [0.31]}
    ),
    "model_error_integer": problem(SHOP | {"model_error": {"stock": 1}}),
    "model_error_integer_small": problem(SHOP | {"model_error": 1e-6}),
    "model_error_log": problem(
        FITTED | {"next": {"x": "0.5 * x + 0.6 * u + w"}, "unknowns": [], "model_error": 0.02}
    ),
    "model_error_unknowns": problem(FITTED | {"model_error": 0.01}),
    "model_error_at_range_end": problem(
        TANK, {"type": "discounted", "discount": 0.9}, start=[{"x": 0}]
    ),
    "paired_wide_steps": problem(scattered(13), AVERAGE),
    "paired_loose_steps": problem(scattered(18), MYOPIC),
    "paired_beyond_budget": problem(scattered(18), AVERAGE),
    "paired_many_outcomes": problem(two_markets(130), MYOPIC),
    "paired_too_many_outcomes": problem(two_markets(185), MYOPIC),
    "boxes_merged": problem(TANGLE, MYOPIC),
    "steep_values": problem(STEEP),
    "steep_values_average": problem(STEEP, AVERAGE),
    "steep_values_overlapping": problem(
        STEEP | {"noise": [known("bernoulli", {"p": 0.9})], "next": {"x": "0.3 * x * w"}}, AVERAGE
    ),
    "steep_values_minorized": problem(
        STEEP
        | {
            "noise": [known("bernoulli", {"p": 0.9}, **whole("w", 1))],
            "next": {"x": "0.3 * x * w"},
        },
        AVERAGE,
    ),
    "finite_l2": problem(mixing(70) | RADIUS),
    "finite_linf": problem(
        finite(31, 12, 4, coordinates=points(31, 12, 3), metric="linf", **RADIUS)
    ),
    "finite_lattice": problem(finite(32, 12, 4, coordinates=LATTICE, **RADIUS), AVERAGE),
    "finite_distances": problem(
        finite(33, 9, 4, distances=np.minimum(_HOPS, 9 - _HOPS).tolist(), **RADIUS)
    ),
    "finite_no_metric": problem(ring(800, 8, **RADIUS)),
    "finite_many_points": problem(
        ring(2001, 2, coordinates=[[s % 50, s // 50] for s in range(2001)])
        | {"uncertainty": {"cost_error": 0.01}},
        MYOPIC,
    ),
    "finite_one_state": problem(finite(34, 1, 1, coordinates=[0], **RADIUS)),
    "finite_reference_transport": problem(
        finite(35, 140, 140, coordinates=points(35, 140), metric="l2", reference=rival(36, 140, 70))
    ),
    "finite_reference_total": problem(
        DOOR | {"reference": _DOOR | {"costs": [[2, 2], [1, 4], [0, 0]]}}, TOTAL
    ),
    "finite_reference_may_loop": problem(
        DOOR | {"reference": _DOOR | {"transitions": [[[0, 0, 1]] * 2] * 3}}, TOTAL
    ),
    "finite_successor_costs": problem(
        {
            "type": "finite",
            **arrays(chances(37, 100, 30), seeded(37).integers(0, 10, (100, 2, 100))),
            "coordinates": list(range(100)),
            **RADIUS,
        },
        MYOPIC,
    ),
    "finite_transposed": problem(TRANSPOSED),
    "finite_untidy_table": problem(UNTIDY, policy={"rule": {"action": "if(state < 25, 1, 2.5)"}}),
    "finite_rule": problem(
        UNCERTAIN,
        policy={"rule": {"action": "if(state == 'good', 'run', 'repair')"}},
        target_relative_loss=0.5,
    ),
    "finite_total_supplied": problem(
        DOOR, TOTAL, policy={"table": data(state=[0, 1], action=[1, 0])}
    ),
    "finite_reference_average": problem(
        MACHINE | {"reference": KERNEL | {"costs": [[0, 4], [1, 9], [9, 8]]}}, AVERAGE
    ),
    "finite_unordered_line": problem(
        UNCERTAIN | {"coordinates": [2, 0, 1.5]}, start=[{"state": " Worn"}]
    ),
    "log_long_rows": problem(SHUFFLE),
    "log_two_axes": problem(PLANE, MYOPIC),
    "log_two_discrete_axes": problem(tallied_log(300)),
    "log_many_visits": problem(tallied_log(10**8), AVERAGE),
    "log_on_the_ladder": problem(LOG | {"state": [real("x", 2)]}),
    "log_allowed_inside_a_cell": problem(LOG | {"allowed": "x + u < 2.7"}),
    "log_rewards": problem(COUNTS | {"cost": None, "reward": COUNTS["cost"]}),
    "supplied_table": problem(SHOP, policy=STOCK_TABLE),
    "supplied_table_average": problem(SHOP, AVERAGE, policy=STOCK_TABLE),
    "supplied_table_of_cells": problem(LOG, policy=CELL_TABLE),
    "supplied_rule_continuous": problem(
        HEATER | {"constants": {"lean": [0.1, -0.3]}}, policy={"rule": {"u": CURVED_RULE}}
    ),
}

# Each is certified with the policy of an earlier certificate, that of the first problem.
EARLIER_POLICIES = {
    "earlier_policy_discrete": (problem(WEEK, AVERAGE), problem(WEEK)),
    "earlier_policy_other_cells": (
        problem(HEATER),
        problem(HEATER | {"state": [real("x", 2, cells=10)]}),
    ),
}

# The release signed claims about these that are false, or that rest on a fault.

_ONE_STATE = {"state": [named("s", 0)], "action": [named("u", 0, 1)], "next": {"s": "0"}}
_PATIENT = {"type": "discounted", "discount": 0.9}
REFUTED = {
    # The values' midpoint rounds onto one of them, so every sample is counted in the wrong bin.
    # The true cost is 10.
    "twins": problem(
        dynamics(
            **_ONE_STATE,
            noise=[named("w", 0.3, 0.1 + 0.2)],
            cost=f"w >= {0.1 + 0.2!r}",
            data=data(w=[0.1 + 0.2] * 200),
        ),
        _PATIENT,
    ),
    # scipy's distribution function errs by 2·10⁻³ here. The true optimum is above 4.7249.
    "levy_stable": problem(
        dynamics(
            **_ONE_STATE,
            noise=[known("levy_stable", {"alpha": 1.7, "beta": 0.3})],
            cost="if(u == 1, 0.4725, w > -0.00673)",
        ),
        _PATIENT,
    ),
    # Cells one float wide give a slope of 0/0, and `measured` loses its kernel term.
    "narrow": problem(
        dynamics(
            state=[{"name": "x", "min": 1e15, "max": 1e15 + 100}],
            action=[named("u", 0, 1)],
            noise=[{"name": "w", "min": 0, "max": 100}],
            next={"x": "1e15 + u * w + (1 - u) * 45"},
            cost="x - 1e15",
            data=data(w=[10, 50, 30]),
        ),
        _PATIENT,
    ),
}
