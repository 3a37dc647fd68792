"""Problem files, in JSON or YAML."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from wmdp_engine.formats.sources import plain_name, read_unpacked
from wmdp_engine.formats.templates import filled
from wmdp_engine.formats.text import quoted, to_utf8
from wmdp_engine.parsing import parse_problem, without_twins
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

MAX_YAML_CHARACTERS = 2_000_000
MAX_YAML_VALUES = 5_000_000


def load_problem(path: str | PathLike[str]) -> Problem:
    """The files that it names are relative to its own folder."""
    document = load_document(path)
    try:
        return parse_problem(document)
    except ProblemError as error:
        raise type(error)(f"{path}: {error.detail}") from None


def load_document(path: str | PathLike[str]) -> dict[str, Any]:
    """A problem that is not yet validated, with its `let` filled in."""
    template = load_template(path)
    try:
        return filled(template, Path(path).parent)
    except ProblemError as error:
        raise type(error)(f"{path}: {error.detail}") from None


def load_template(path: str | PathLike[str]) -> dict[str, Any]:
    """A problem as it is written, without the `$schema` hint for editors."""
    document = load_value(Path(path))
    if not isinstance(document, dict):
        raise ProblemError(
            f"{path} holds no problem, which has a `model` and a `criterion`; "
            "`wmdp init` writes one to start from"
        )
    document.pop("$schema", None)
    return document


def load_value(path: Path) -> Any:
    """JSON if the name ends in `.json`, else YAML."""
    text = to_utf8(read_unpacked(path))[0].decode()
    try:
        return _from_json(text) if plain_name(path).suffix.lower() == ".json" else from_yaml(text)
    except ProblemError as error:
        raise type(error)(f"{path}: {error.detail}") from None
    except RecursionError:
        raise TooLargeError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise ProblemError(f"{path}: {error!s:.200}") from None


def _from_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=without_twins)
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 20) : error.pos + 20]
        raise ProblemError(
            f"line {error.lineno}, column {error.colno}: {error.msg}, near {quoted(near)}; JSON "
            "needs straight double quotes, and allows no comments or trailing commas (YAML does)"
        ) from None


class _Loader(yaml.SafeLoader):
    """The scalars of YAML 1.2. PyYAML's 1.1 reads `off` as false, `1e-3` as text and 010 as 8."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        without_twins((key.value, key) for key, _ in node.value if isinstance(key.value, str))
        return node


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?\d+",
    "float": r"[-+]?((\.\d+|\d+\.?\d*)([eE][-+]?\d+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(str(node.value)))


def from_yaml(text: str) -> Any:
    if len(text) > MAX_YAML_CHARACTERS:
        raise TooLargeError(
            f"YAML is limited to {MAX_YAML_CHARACTERS:,} characters; use JSON, or a `table` file"
        )
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is not None and _expanded_size(node, {}) > MAX_YAML_VALUES:
            raise TooLargeError(f"its aliases expand to over {MAX_YAML_VALUES:,} values")
        return node and loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "YAML"
        raise ProblemError(
            f"{place}: {error.problem}; indent with spaces, and put an expression in double quotes"
        ) from None
    except (yaml.YAMLError, KeyError, AttributeError):  # a control character, or a wrong !!tag
        raise ProblemError("this is not YAML or JSON text; save it in UTF-8") from None


def _expanded_size(node: yaml.Node, sizes: dict[int, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1
    if id(node) not in sizes:
        mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if mapping else node.value
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes) for child in children)
    return sizes[id(node)]
