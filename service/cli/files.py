"""Files that the commands write."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.policy import Policy

Force = Annotated[bool, typer.Option("--force", help="Replace existing files.")]


def write_file(path: Path, content: bytes | str | Iterator[str]) -> None:
    pieces = [content] if isinstance(content, bytes | str) else content
    try:
        with path.open("wb") as file:
            file.writelines(each.encode() if isinstance(each, str) else each for each in pieces)
    except OSError as error:
        raise ProblemError(f"cannot write {path}: {error.strerror}; choose another path") from None


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise ProblemError(f"{path} exists; choose another name, or pass --force")


def check_policy_path(path: Path) -> None:
    if path.suffix.lower() not in (".json", ".csv", ".h"):
        raise ProblemError(f"{path}: a policy file ends in .json, .csv or .h; rename it")
    if not path.parent.is_dir():
        raise ProblemError(f"there is no folder {path.parent}; create it")


def write_policy(policy: "Policy", path: Path, prefix: str = "wmdp") -> None:
    from wmdp_engine.formats.export import policy_csv_pieces, policy_header

    check_policy_path(path)
    match path.suffix.lower():
        case ".csv":
            write_file(path, policy_csv_pieces(policy))
        case ".h":
            write_file(path, policy_header(policy, prefix))
        case _:
            write_file(path, json.dumps(policy.to_dict()) + "\n")
