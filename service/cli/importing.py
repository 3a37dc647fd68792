"""`wmdp import`."""

import importlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from service.cli.files import Force, refuse_existing, write_file
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp_engine.formats.importers import Imported

Format = Literal[
    "quantecon",
    "mdptoolbox",
    "gymnasium",
    "craam",
    "drn",
    "storm",
    "prism",
    "intervalmdp",
    "d4rl",
    "minari",
]

CHECKERS = "For drn, storm, prism and intervalmdp"
OF_SEVERAL_FILES = "storm", "prism", "intervalmdp"
WITH_OBJECTIVE = "drn", *OF_SEVERAL_FILES
LOGS = "d4rl", "minari"
ARRAYS = "quantecon", "mdptoolbox", *LOGS
OPTION_FORMATS = {
    "--minimize or --maximize": WITH_OBJECTIVE,
    "--reward": WITH_OBJECTIVE,
    "--until": WITH_OBJECTIVE,
    "--reach": WITH_OBJECTIVE,
    "--avoid": WITH_OBJECTIVE,
    "--array": ARRAYS,
    "--ignore": (*ARRAYS, "craam"),
    "--lipschitz": LOGS,
}


def import_model(
    format: Annotated[Format, typer.Argument(help="The tool that wrote the source.")],
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="A model's files, Minari's folder, or a Gymnasium id."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The problem. Its table goes beside it.")
    ] = Path("problem.json"),
    discount: Annotated[float | None, typer.Option(help="By default, the source's.")] = None,
    criterion: Annotated[
        Literal["discounted", "average", "total", "horizon", "probability"] | None,
        typer.Option(show_default=False),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(help="A horizon, or the limit on a probability's steps.")
    ] = None,
    minimize: Annotated[
        bool | None,
        typer.Option("--minimize/--maximize", show_default=False, rich_help_panel=CHECKERS),
    ] = None,
    reward: Annotated[
        str | None,
        typer.Option(
            help="The reward structure's name, or PRISM's number for it.", rich_help_panel=CHECKERS
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="The label at which rewards stop.", rich_help_panel=CHECKERS)
    ] = None,
    reach: Annotated[
        str | None,
        typer.Option(help="Optimize the probability of this label.", rich_help_panel=CHECKERS),
    ] = None,
    avoid: Annotated[
        str | None,
        typer.Option(help="A label that must not come first, or at all.", rich_help_panel=CHECKERS),
    ] = None,
    array: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=STORED", help="An array that the file names otherwise."),
    ] = None,
    lipschitz: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="COST KERNEL", help="For a log of continuous states."),
    ] = None,
    force: Force = False,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An unread array or column that does not matter."),
    ] = None,
) -> None:
    """Write another tool's model as a problem file and a CSV table."""
    from wmdp_engine.formats import importers
    from wmdp_engine.parsing import parse_problem

    given = minimize, reward, until, reach, avoid, array or None, ignore or None, lipschitz
    for (option, formats), value in zip(OPTION_FORMATS.items(), given, strict=True):
        if value is not None and format not in formats:
            raise ProblemError(f"{option} is for {', '.join(formats)}; remove it")
    if len(sources) > 1 and format not in OF_SEVERAL_FILES:
        raise ProblemError(f"{format} is read from one source; put a path with spaces in quotes")
    table = output.parent / f"{output.stem}.table.csv"
    if not force:
        refuse_existing(output, table)
    source = sources[0]
    stored_as = {name: stored for name, _, stored in (pair.partition("=") for pair in array or [])}
    objective = importers.Objective(minimize, reward, until, reach, avoid)
    ignore = ignore or []
    imported: Imported
    match format:
        case "quantecon":
            imported = importers.from_quantecon(source, stored_as, ignore)
        case "mdptoolbox":
            imported = importers.from_mdptoolbox(source, stored_as=stored_as, ignore=ignore)
        case "gymnasium":
            imported = importers.from_gymnasium(_environment(source))
        case "craam":
            imported = importers.from_craam(source, ignore)
        case "d4rl" | "minari":
            imported = importers.from_d4rl(source, lipschitz, stored_as, ignore)
        case "drn":
            imported = importers.from_drn(source, objective)
        case "prism":
            imported = importers.from_prism(sources, objective)
        case "storm":
            imported = importers.from_storm(sources, objective)
        case "intervalmdp":
            imported = importers.from_intervalmdp(sources, objective)
    problem = imported.problem(discount, criterion, table.name, steps)
    parse_problem(problem)
    write_file(table, imported.csv())
    write_file(output, json.dumps(problem, indent=2) + "\n")
    for note in imported.notes:
        print(f"note: {note}")
    print(f"wrote {output} and {table}; next: wmdp certify {output}")


def _environment(source: str) -> Any:
    """A file's path as it is, or else the environment of this id."""
    if Path(source).exists() or ".json" in source.lower():
        return source
    try:
        gymnasium = importlib.import_module("gymnasium")
    except ImportError:
        raise ProblemError(
            f"there is no file {source}, and Gymnasium is not installed beside wmdp; install it, "
            "or save the environment's `P` as JSON"
        ) from None
    try:
        return gymnasium.make(source)
    except (gymnasium.error.Error, ImportError) as error:
        raise ProblemError(f"Gymnasium cannot make {source}: {error}") from None
