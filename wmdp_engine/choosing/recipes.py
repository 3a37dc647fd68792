"""Choosing a recipe, from the declarations and the number of samples alone."""

import math
from collections.abc import Sequence

import numpy as np

from wmdp_engine.choosing.given_edges import Edges, discrete_pairs, fixed_edges, log_edges
from wmdp_engine.choosing.limits import MAX_PAIRS, MAX_STORED_OUTCOMES
from wmdp_engine.choosing.noise_sizes import (
    LEAST_BINS,
    SIZE_LADDER,
    joint_cells,
    on_ladder,
    quantile_levels,
    ranks_of,
    recipe_size,
    sampling_of,
    wanted_bins,
)
from wmdp_engine.choosing.plant_sizes import dimensions, most_bins, uncertain
from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.choosing.thresholds import with_thresholds
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.conventions import MAX_RANGED_ACTIONS
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.objective import logged_measures
from wmdp_engine.trusted.documents.parts import StateVariable
from wmdp_engine.trusted.documents.recipe import PlantRecipe, Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import (
    DATA,
    Samples,
    Tables,
)
from wmdp_engine.trusted.expressions import Interval, slope
from wmdp_engine.trusted.models.dynamics.build import is_log
from wmdp_engine.trusted.models.dynamics.regression import logged_equations
from wmdp_engine.trusted.models.logs.build import MEAN_COSTS, NEXT_STATES, logged_cost
from wmdp_engine.trusted.models.pairs import (
    cost_expression,
    even_edges,
    next_expressions,
)
from wmdp_engine.trusted.models.plants.plain import on_plain_cells
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.noise.sampled import fixed_bins, takes_few_values
from wmdp_engine.trusted.noise.whole import kind_of, noise_groups, statement_of
from wmdp_engine.trusted.rounding import times

# Outcomes in one sweep, by the number of continuous state variables.
OUTCOMES = {0: 2e7, 1: 1.5e6, 2: 1.2e8, 3: 2e8, 4: 2e8}
# The least and the most cells of each axis.
CELLS = {1: (200, 1024), 2: (40, 200), 3: (12, 40), 4: (6, 16)}
NOMINAL_ENTRIES = 1e7
FIRST_CELLS = {0: 1, 1: 100, 2: 40, 3: 16, 4: 10}
PLANT_ATOMS = 48
TOP_BINS = 24
TAIL_LEVELS = np.geomspace(3e-7, 1e-3, 24)


def choose(problem: Problem, tables: Tables) -> Recipe:
    model, samples = problem.model, tables.get(DATA, Samples({}))
    if isinstance(model, Finite):
        return Recipe(resolution=RESOLUTION)
    if isinstance(model, Transitions):
        statements = [NEXT_STATES, MEAN_COSTS] if logged_cost(model) else [NEXT_STATES]
        statements += logged_measures(problem.measures)
        edges, shares = log_edges(problem, model, tables), _shares(problem, statements)
        return Recipe(resolution=RESOLUTION, edges=edges, shares=shares)
    n = recipe_size(model, sampling_of(problem, model, is_log(model, samples)), samples.total)
    edges, bins = _cells_and_bins(model, fixed_edges(model, tables), n)
    edges = with_thresholds(problem, edges, fixed_edges(model, tables))
    return _dynamics_recipe(problem, model, samples, edges, bins, _atoms(model, edges))


def choose_plant(problem: Problem, model: Dynamics, tables: Tables) -> Recipe:
    """Its noise is settled here. Its grid is a coarse one, from which the search refines."""
    chance = isinstance(problem.criterion.meaning, Probability)
    samples, most = tables.get(DATA, Samples({})), most_bins(model, chance)
    n = recipe_size(model, sampling_of(problem, model, is_log(model, samples)), samples.total)
    wanted = {v.name: wanted_bins(v, g, n) for g in noise_groups(model) for v in g}
    if chance:
        # A probability jumps, so its error is of first order in the bins.
        wanted |= {
            v.name: most for v in model.noise if v.distribution and v.continuous and not v.radius
        }
    # Each of a few values keeps its own bin, unless several noises multiply them.
    few = [v.name for v in model.noise if v.values or v.count <= (1024 if len(wanted) == 1 else 64)]
    bins = {name: count if name in few else min(count, most) for name, count in wanted.items()}
    first = FIRST_CELLS[dimensions(model)]
    edges = {
        s.name: even_edges(s, min(first, s.cells or first)).tolist()
        for s in model.state
        if s.continuous
    }
    edges = with_thresholds(problem, edges)
    recipe = _dynamics_recipe(problem, model, samples, edges, bins, PLANT_ATOMS)
    # A law that was not tested may be one that scipy integrates, slowly.
    quick = all(KnownLaw.of(each).accuracy.tested for each in model.noise if each.distribution)
    relaxed = not on_plain_cells(problem.criterion.meaning) and _relaxes(model)
    plant = PlantRecipe(relaxed=relaxed, mean_steps=128 if quick and not chance else 1)
    return recipe.model_copy(update={"plant": plant})


def _relaxes(model: Dynamics) -> bool:
    """Whether slopes over the whole range of the listed actions can tighten the bound."""
    listed = [action for action in model.action if not action.ranged and action.count > 1]
    if not (listed and uncertain(model)) or any(
        action.names or action.count < 3 for action in listed
    ):
        return False
    spans = {
        v.name: Interval(*map(np.array, v.span))
        for v in (*model.state, *model.action, *model.noise, *model.unknowns)
    }
    expressions = filter(None, [cost_expression(model), *next_expressions(model).values()])
    smooth = all(
        np.isfinite(slope(each, spans, action.name)) for each in expressions for action in listed
    )
    return smooth and len(listed) + sum(a.ranged for a in model.action) <= MAX_RANGED_ACTIONS


def _dynamics_recipe(
    problem: Problem,
    model: Dynamics,
    samples: Samples,
    edges: Edges,
    wanted: dict[str, int],
    atoms: int,
) -> Recipe:
    ranks, levels, cuts, ridge, statements, bins = {}, {}, {}, {}, [], {}
    logged = is_log(model, samples)
    sampling = sampling_of(problem, model, logged)
    any_time, n = sampling.any_time, recipe_size(model, sampling, samples.total)
    for group in noise_groups(model):
        first, kind = group[0], kind_of(group, RESOLUTION)
        if kind == "known":
            cuts[first.name] = _cuts(problem, KnownLaw.of(first), wanted[first.name]).tolist()
            continue
        statements.append(statement_of(group))
        plain = len(group) == 1 and not (first.given or any_time or first.drift is not None)
        if kind == "ranks" and plain:
            # A residual has two ends, and so makes two bins.
            ranks[first.name] = ranks_of(samples.total, wanted[first.name] // (2 if logged else 1))
            continue
        for variable in group:
            name = variable.name
            statements += [statement_of([variable])] * (len(group) > 1)
            if plain or variable.values or variable.count <= wanted[name]:
                bins[name] = wanted[name]
                continue
            # More variables leave room for too few levels, which do worse than the cells.
            if len(group) <= 2:
                levels[name] = quantile_levels(wanted[name]).tolist()
            if len(group) > 1:
                bins[name] = min(wanted[name], joint_cells(group, n))
    rungs = dict.fromkeys(statements, len(SIZE_LADDER) if on_ladder(model, sampling) else 1)
    for equation in logged_equations(model) if logged else ():
        if equation.unknowns:
            statements.append(equation.statement)
            low, high = next(state.span for state in model.state if state.name == equation.state)
            scale = max(equation.noise_scale, equation.error, 1e-4 * (high - low), 1e-30)
            ridge[equation.state] = (min(scale, 1e50) / 3) ** 2 / len(equation.unknowns)
    return Recipe(
        resolution=RESOLUTION,
        atoms=atoms,
        edges=edges,
        ranks=ranks,
        levels=levels,
        bins=bins,
        top_bins={
            v.name: min(TOP_BINS, 1 + wanted[v.name] // 2) for v in model.noise if v.censored
        },
        any_time=any_time,
        calendar=sampling.calendar,
        cuts=cuts,
        ridge=ridge,
        shares={
            name: share / rungs.get(name, 1) for name, share in _shares(problem, statements).items()
        },
    )


def _cuts(problem: Problem, law: KnownLaw, count: int) -> Vector:
    """A probability is often about rare events, so its tails get further cuts."""
    cuts = law.cuts(count, RESOLUTION)
    if isinstance(problem.criterion.meaning, Probability) and count >= 4 * TAIL_LEVELS.size:
        further = law._quantiles(np.append(TAIL_LEVELS, 1 - TAIL_LEVELS))
        return np.union1d(cuts, further[np.isfinite(further)])
    return cuts


def binning_errors(problem: Problem, model: Dynamics, n: int) -> dict[str, float]:
    """How far, in W, each noise's nominal law can be from that of n draws, or its known law."""
    sampling = sampling_of(problem, model, False)
    n = recipe_size(model, sampling, n)
    edges, bins = _cells_and_bins(model, fixed_edges(model, {}), n)
    atoms, errors = _atoms(model, edges), {}
    for group in noise_groups(model):
        kind = kind_of(group, RESOLUTION)
        for variable in group:
            name, count, extent = variable.name, bins[variable.name], np.ptp(variable.span)
            if kind == "known":
                law = KnownLaw.of(variable)
                errors[name] = law.block(law.cuts(count, RESOLUTION), atoms, RESOLUTION).distances[
                    name
                ]
                continue
            if (variable.given or sampling.any_time) and kind != "joint" and variable.count > count:
                # The windows share their ends, so one class's bins may be of any width.
                errors[name] = float(extent)
            elif kind == "ranks":
                # This share at most lies strictly between two ranks. It moves at most its bin's
                # width, and pulls the ties at the bin's end as far.
                inside = math.pi / 2 / (count - 1)
                errors[name] = times(2 * inside, extent) + variable.integer / 2
            else:
                if kind == "joint" and variable.count > count:
                    count = min(count, joint_cells(group, n))
                errors[name] = float(np.ptp(fixed_bins(variable, count, RESOLUTION), axis=0).max())
            if variable.continuous and kind != "joint" and atoms <= count:
                # Bins that share an atom hold at most 2/atoms of all classes' draws together.
                classes = math.prod(s.count for s in model.state if s.name in variable.givens)
                errors[name] += 2 * classes * extent / atoms
    return errors


def _atoms(model: Dynamics, edges: Edges) -> int:
    pairs = discrete_pairs(model) * math.prod(len(each) - 1 for each in edges.values())
    return max(4, int((NOMINAL_ENTRIES / pairs) ** (1 / max(len(noise_groups(model)), 1))))


def _cells_and_bins(model: Dynamics, edges: Edges, n: int) -> tuple[Edges, dict[str, int]]:
    """The cells of the other states and the bins of each noise, within one sweep's budget."""
    free = [state for state in model.state if state.continuous and state.name not in edges]
    axes = dimensions(model)
    fixed = discrete_pairs(model) * math.prod(len(each) - 1 for each in edges.values())
    wanted = {v.name: wanted_bins(v, group, n) for group in noise_groups(model) for v in group}
    # Integers share bins only where one for each would not fit.
    crowded = fixed * math.prod(wanted.values()) > MAX_STORED_OUTCOMES / (len(model.state) + 1)
    adjustable = [
        v.name
        for v in model.noise
        if not (v.values or (takes_few_values(v, RESOLUTION) and not crowded))
    ]
    room = OUTCOMES[axes] / fixed / _effort(model, axes)
    room /= math.prod(size for name, size in wanted.items() if name not in adjustable)
    least, most = (each ** len(free) for each in CELLS.get(axes, (1, 1)))
    if adjustable:
        if axes > 1:
            # Cells and bins blur alike, so they share what room there is.
            bins = room ** (1 / (len(adjustable) + len(free))) / (2.5 if free else 1)
            bins = bins if free else min(bins, 2 * max(map(len, edges.values())))
        else:
            bins = (room / least) ** (1 / len(adjustable))
        bins = max(bins, LEAST_BINS if len(adjustable) > 1 else min(64, 3e7 / fixed), 4)
        wanted |= {name: min(wanted[name], int(bins)) for name in adjustable}
    if free:
        room /= math.prod(wanted[name] for name in adjustable)
        affordable = room * max(OUTCOMES.values()) / OUTCOMES[axes]
        cells = min(max(room, min(least, affordable)), most, MAX_PAIRS / fixed)
        edges = edges | _even_grid(free, cells)
    return edges, wanted


def _effort(model: Dynamics, axes: int) -> int:
    """An outcome costs more in a ball, and far more if every joint bin must be stored."""
    noise = {variable.name for variable in model.noise}
    expressions = filter(None, [cost_expression(model), *next_expressions(model).values()])
    joint = not model.independent_noise or any(len(e.names & noise) > 1 for e in expressions)
    if joint and len(noise) > 1 and axes != 1:
        return 12
    return 2 if any(variable.radius for variable in model.noise) else 1


def _even_grid(states: Sequence[StateVariable], cells: float) -> Edges:
    """About this many cells, about as wide in the metric on every axis."""
    widths = {s.name: s.weight * (s.span[1] - s.span[0]) for s in states}
    typical = math.prod(width ** (1 / len(states)) for width in widths.values())
    # Users seldom set `weight`, so units alone must not starve an axis.
    ratios = {name: min(max(width / typical, 0.5), 2.0) for name, width in widths.items()}
    side = (cells / math.prod(ratios.values())) ** (1 / len(states))
    return {s.name: even_edges(s, _round_count(side * ratios[s.name])).tolist() for s in states}


def _round_count(most: float) -> int:
    """A count with many divisors, so that edges fall on the round numbers where rules change."""
    step = next((step for step in (40, 20, 4, 2) if most >= 5 * step), 1)
    return max(1, int(most * (1 + 1e-9)) // step * step)


def _shares(problem: Problem, statements: Sequence[str]) -> dict[str, float]:
    """Equal shares, a hair under α in all."""
    return {name: problem.alpha / len(statements) * (1 - 1e-12) for name in statements}
