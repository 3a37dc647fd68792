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

Format = Literal["quantecon", "mdptoolbox", "gymnasium", "craam", "drn", "prism", "d4rl"]

CHECKERS = "For drn and prism"
OPTION_FORMATS = {
    "--minimize or --maximize": ("drn", "prism"),
    "--reward": ("drn", "prism"),
    "--until": ("drn", "prism"),
    "--reach": ("drn", "prism"),
    "--avoid": ("drn", "prism"),
    "--array": ("quantecon", "mdptoolbox", "d4rl"),
    "--lipschitz": ("d4rl",),
}


def import_model(
    format: Annotated[Format, typer.Argument(help="The tool that wrote the source.")],
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="A file, PRISM's files, or a Gymnasium id."),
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
        str | None, typer.Option(help="The reward structure.", rich_help_panel=CHECKERS)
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
        typer.Option(metavar="COST KERNEL", help="For a d4rl log of continuous states."),
    ] = None,
    force: Force = False,
) -> None:
    """Write another tool's model as a problem file and a CSV table."""
    from wmdp_engine.formats import importers
    from wmdp_engine.parsing import parse_problem

    given = minimize, reward, until, reach, avoid, array or None, lipschitz
    for (option, formats), value in zip(OPTION_FORMATS.items(), given, strict=True):
        if value is not None and format not in formats:
            raise ProblemError(f"{option} is for {' and '.join(formats)}; remove it")
    if len(sources) > 1 and format != "prism":
        raise ProblemError(f"{format} is read from one source; put a path with spaces in quotes")
    table = output.parent / f"{output.stem}.table.csv"
    if not force:
        refuse_existing(output, table)
    source = sources[0]
    stored_as = {name: stored for name, _, stored in (pair.partition("=") for pair in array or [])}
    objective = importers.Objective(bool(minimize), reward, until, reach, avoid)
    imported: Imported
    match format:
        case "quantecon":
            imported = importers.from_quantecon(source, stored_as)
        case "mdptoolbox":
            imported = importers.from_mdptoolbox(source, stored_as=stored_as)
        case "gymnasium":
            imported = importers.from_gymnasium(_environment(source))
        case "craam":
            imported = importers.from_craam(source)
        case "d4rl":
            imported = importers.from_d4rl(source, lipschitz, stored_as)
        case _ if minimize is None:
            raise ProblemError("the file holds no objective; pass --minimize or --maximize")
        case "drn":
            imported = importers.from_drn(source, objective)
        case "prism":
            imported = importers.from_prism(sources, objective)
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
