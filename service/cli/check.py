"""`wmdp check`."""

from pathlib import Path
from typing import TYPE_CHECKING

from service.cli.certify import ProblemFile
from service.loading import loading

if TYPE_CHECKING:
    from wmdp_engine.formats.selection import Selection
    from wmdp_engine.trusted.documents.request import Problem
    from wmdp_engine.trusted.documents.samples import Tables
    from wmdp_engine.trusted.models.abstraction import Abstraction
    from wmdp_engine.trusted.models.plants.build import Plant
    from wmdp_engine.trusted.models.priced import Case


def check(path: ProblemFile) -> None:
    """Validate a problem and its data, and estimate its size, without solving it."""
    with loading():
        from service.cli.display import print_facts
        from wmdp_engine.explain.aims import aim_of
        from wmdp_engine.explain.wording import idle_declarations
        from wmdp_engine.formats.problem_file import load_problem
        from wmdp_engine.preflight import preflight
        from wmdp_engine.trusted.documents.models import Dynamics

    stated = load_problem(path)
    problem, tables, warnings = stated.at(), {}, []
    cells, actions, work = preflight(problem)
    facts = [("model", f"{problem.model.type}, {problem.criterion.type} criterion")]
    if (goal := problem.criterion).steps or goal.type == "probability":
        facts.append(("aim", aim_of(goal, "the total")))
    if problem.measures:
        facts.append(("measures", ", ".join(problem.measures)))
    if _needs_server(problem, path.parent):
        facts.append(("data", "on a server, and not checked"))
    elif problem.task != "plan":
        with loading():
            from wmdp_engine.choosing.learn import learn
            from wmdp_engine.formats.sources import LocalSources
            from wmdp_engine.inputs import read_inputs
            from wmdp_engine.trusted.models.plants.build import Plant
            from wmdp_engine.trusted.models.priced import Case
            from wmdp_engine.trusted.noise.idle import without_idle_noise

        inputs = read_inputs(problem, LocalSources(path.parent))
        tables, problem = inputs.tables, without_idle_noise(problem)
        recipe, model = learn(problem, tables)
        if not isinstance(model, Plant):
            cells, actions = model.grid.size, model.actions.size
            work = work or model.nominal.transitions.nnz
        elif problem.policy:
            _check_policy(problem, tables, model)
        if problem.baseline:
            _check_baseline(Case(problem, tables, recipe), model)
        for place, selection in inputs.selections.items():
            rows = sum(use.rows_used for use in selection.uses)
            facts.append(
                (place, f"{rows:,} rows of {', '.join(selection.columns)}{_span(selection)}")
            )
            if held := selection.held_out:
                rows = sum(use.rows_used for use in held.uses)
                facts.append(("backtest", f"{rows:,} rows held out{_span(held)}"))
        warnings = inputs.warnings
    counts = {"states or cells": cells, "actions": actions, "outcomes in a sweep": work}
    facts += [(name, f"{count:,}") for name, count in counts.items() if count is not None]
    if isinstance(problem.model, Dynamics) and problem.task != "plan":
        if cells is None:
            facts.append(("cells", "chosen while solving"))
        if ranged := [action.name for action in problem.model.action if action.ranged]:
            facts.append(("actions", f"any value of {' and '.join(ranged)} in its range"))
    facts += [("warning", warning) for warning in (*idle_declarations(stated, tables), *warnings)]
    print_facts([*facts, ("result", f"{path} is valid")])


def _span(selection: "Selection") -> str:
    """Shows how the dates were read."""
    last = sum(use.rows_used for use in selection.uses) - 1
    return f", from {selection.date(0)} to {selection.date(last)}" if selection.date else ""


def _check_policy(problem: "Problem", tables: "Tables", plant: "Plant") -> None:
    """On the cells that the problem fixes, and about as many others as solving would choose."""
    from wmdp_engine.choosing.given_edges import fixed_edges
    from wmdp_engine.choosing.learn import probe_rule
    from wmdp_engine.choosing.plant_sizes import Budget
    from wmdp_engine.trusted.models.build import build_plant
    from wmdp_engine.trusted.models.pairs import even_edges

    model = plant.system.model
    edges = fixed_edges(model, tables)
    free = [state for state in model.state if state.continuous and state.name not in edges]
    cells = Budget(plant, {name: len(each) - 1 for name, each in edges.items()}).free_cells(1)
    edges |= {s.name: even_edges(s, max(2, round(cells ** (1 / len(free))))).tolist() for s in free}
    recipe = plant.recipe.model_copy(update={"edges": edges})
    probe_rule(problem, build_plant(problem, tables, plant.system, recipe))


def _check_baseline(case: "Case", model: "Abstraction | Plant") -> None:
    from wmdp_engine.comparing.baseline import about_baseline, require_baseline
    from wmdp_engine.trusted.models.plants.build import Plant

    require_baseline(case, model)
    if isinstance(model, Plant):
        theirs = case.under_baseline()
        with about_baseline():
            _check_policy(theirs.problem, theirs.tables, model)


def _needs_server(problem: "Problem", folder: Path) -> bool:
    earlier = [each.certificate for each in (problem.policy, problem.baseline) if each]
    uploaded = any(data.dataset for data in problem.data().values())
    return uploaded or any(name and not (folder / name).is_file() for name in earlier)
