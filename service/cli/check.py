"""`wmdp check`."""

from pathlib import Path
from typing import TYPE_CHECKING

from service.cli.certify import ProblemFile

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.request import Problem


def check(path: ProblemFile) -> None:
    """Validate a problem and its data, and estimate its size, without solving it."""
    from service.cli.display import print_facts
    from wmdp_engine.formats.problem_file import load_problem
    from wmdp_engine.preflight import preflight

    problem = load_problem(path)
    cells, actions, work = preflight(problem)
    facts = [("model", f"{problem.model.type}, {problem.criterion.type} criterion")]
    if _needs_server(problem, path.parent):
        facts.append(("data", "on a server, and not checked"))
    elif problem.task != "plan":
        from wmdp_engine.choosing.recipes import choose
        from wmdp_engine.formats.sources import LocalSources
        from wmdp_engine.inputs import read_inputs
        from wmdp_engine.trusted.models.build import build

        inputs = read_inputs(problem, LocalSources(path.parent))
        model = build(problem, inputs.tables, choose(problem, inputs.tables))
        cells, actions = model.grid.size, model.actions.size
        work = work or model.nominal.transitions.nnz
        for place, selection in inputs.selections.items():
            rows = sum(use.rows_used for use in selection.uses)
            facts.append((place, f"{rows:,} rows of {', '.join(selection.columns)}"))
    counts = {"states or cells": cells, "actions": actions, "outcomes in a sweep": work}
    facts += [(name, f"{count:,}") for name, count in counts.items() if count is not None]
    print_facts([*facts, ("result", f"{path} is valid")])


def _needs_server(problem: "Problem", folder: Path) -> bool:
    earlier = problem.policy and problem.policy.certificate
    uploaded = any(data.dataset for data in problem.data().values())
    return uploaded or bool(earlier and not (folder / earlier).is_file())
