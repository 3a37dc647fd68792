"""`wmdp init`."""

import json
from importlib.resources import files
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal

import typer

from service.cli.files import Force, refuse_existing, write_file
from wmdp_engine.trusted.errors import ProblemError

Kind = Literal["dynamics", "transitions", "finite"]

# For each wear level and action: the chances of moving to new, worn and broken.
MACHINE = {
    ("new", "run"): (0.8, 0.2, 0.0),
    ("worn", "run"): (0.0, 0.6, 0.4),
    ("broken", "run"): (0.0, 0.0, 1.0),
    ("new", "repair"): (1.0, 0.0, 0.0),
    ("worn", "repair"): (0.9, 0.1, 0.0),
    ("broken", "repair"): (0.7, 0.2, 0.1),
}
RUNNING_COSTS = {"new": 0, "worn": 2, "broken": 10}
REPAIR_COST = 4


def _sales_option(*names: str, metavar: str | None = "COLUMN", help: str) -> Any:
    panel = "Your own sales. What you do not say is guessed"
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


def init(
    path: Annotated[Path, typer.Argument(metavar="[PROBLEM.yaml]")] = Path("problem.yaml"),
    kind: Annotated[
        Kind, typer.Option(help="What you have: equations, only a log, or the whole model.")
    ] = "dynamics",
    force: Force = False,
    sales: Annotated[
        Path | None, _sales_option(metavar="EXPORT", help="Order for tomorrow, from this file.")
    ] = None,
    date: Annotated[str | None, _sales_option(help="The column of dates.")] = None,
    product: Annotated[str | None, _sales_option(help="It names each row's product.")] = None,
    quantity: Annotated[str | None, _sales_option(help="The number sold.")] = None,
    sold_out: Annotated[str | None, _sales_option(help="It marks a sell-out.")] = None,
    day_first: Annotated[
        bool | None,
        _sales_option("--day-first/--month-first", metavar=None, help="How to read 01/02/2024."),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, _sales_option(metavar="MARK", help="The decimal mark: . or ,")
    ] = None,
    sheet: Annotated[str | None, _sales_option(metavar="NAME", help="A workbook's sheet.")] = None,
) -> None:
    """Write a commented problem: a starter with a made-up table, or one for your own sales."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise ProblemError(f"{path}: the starter has comments, so its name must end in .yaml")
    told = date, product, quantity, sold_out, day_first, decimal, sheet
    if sales:
        if kind != "dynamics":
            raise ProblemError("--sales writes a `dynamics` model; remove --kind")
        return _from_sales(path, sales, told, force)
    if any(each is not None for each in told):
        raise ProblemError("the flags that describe a file need --sales EXPORT; add it")
    table = path.with_suffix(".csv")
    if not force:
        refuse_existing(path, table)
    starter = files(__package__).joinpath("starters", f"{kind}.yaml").read_text(encoding="utf-8")
    rows = {"dynamics": _demand, "transitions": _machine_log, "finite": _machine_model}[kind]()
    write_file(path, starter.replace("TABLE", json.dumps(table.name, ensure_ascii=False)))
    write_file(table, "\n".join(rows) + "\n")
    print(f"wrote {path} and {table}, whose rows are made up; next: wmdp certify {path}")


def _from_sales(path: Path, export: Path, told: tuple[Any, ...], force: bool) -> None:
    from service.cli.display import print_facts
    from service.cli.ordering import Ordering
    from service.cli.sales import Told, read_sales

    if not force:
        refuse_existing(path)
    if path.exists() and export.exists() and path.samefile(export):
        raise ProblemError(f"{path} is the export itself; choose another name")
    ordering = Ordering(read_sales(export, Told(*told)), export, path)
    text, facts = ordering.text(), list(ordering.facts())
    write_file(path, text)
    print(f"wrote {path}, with these guesses; correct any in the file")
    print_facts(facts)


def _demand() -> list[str]:
    random = Random(0)
    days = (f"{day},{sum(random.random() < 0.3 for _ in range(12))}" for day in range(1, 731))
    return ["day,demand", *days]


def _machine_log() -> list[str]:
    random, wear, rows = Random(0), "new", ["wear,work"]
    for _ in range(20_000):
        work = "run" if random.random() < 0.7 else "repair"
        rows.append(f"{wear},{work}")
        wear = random.choices(list(RUNNING_COSTS), MACHINE[wear, work])[0]
    return rows


def _machine_model() -> list[str]:
    return ["state,action,next_state,probability,cost"] + [
        f"{wear},{work},{after},{chance},{RUNNING_COSTS[wear] + REPAIR_COST * (work == 'repair')}"
        for (wear, work), chances in MACHINE.items()
        for after, chance in zip(RUNNING_COSTS, chances, strict=True)
        if chance
    ]
