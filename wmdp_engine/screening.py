"""Finding a large document's first faults, before pydantic builds an error for every one.

A screen is a type's own schema without its rules across fields. It stops early in each list and
object, and it refuses nothing that the type accepts.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticKnownError, SchemaValidator, core_schema

Schema = Any
Validate = Callable[[Any], Any]

_FEW_VALUES = 500
_KEYS_AT_ONCE = 50
# Where a schema holds others. Each is a schema, or a list or a dictionary of them.
_INNER = ("schema", "items_schema", "keys_schema", "values_schema", "extras_schema")
_SEVERAL = ("fields", "choices", "definitions")


def screen(shape: type[BaseModel], document: Any, unfinished: bool = False) -> None:
    """Raises a ValidationError. If the document is `unfinished`, nothing counts as missing."""
    if unfinished or count_values(document, _FEW_VALUES) == _FEW_VALUES:
        _validator(shape, unfinished).validate_python(document)


def count_values(document: Any, most: int) -> int:
    """How many values it holds at any depth, up to `most`."""
    count, waiting = 0, [document]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict | list):
            if (count := count + len(part)) >= most:
                return most
            waiting += part.values() if isinstance(part, dict) else part
    return count


@cache
def _validator(shape: type[BaseModel], unfinished: bool) -> SchemaValidator:
    finite = shape.model_config.get("allow_inf_nan", True)
    schema = _screening(shape.__pydantic_core_schema__, unfinished)
    return SchemaValidator(schema, {"allow_inf_nan": finite})


def _screening(original: Schema, unfinished: bool) -> Schema:
    schema = dict(original)
    for key in schema.keys() & _INNER:
        schema[key] = _screening(schema[key], unfinished)
    for key in schema.keys() & _SEVERAL:
        if isinstance(parts := schema[key], dict):
            schema[key] = {name: _screening(part, unfinished) for name, part in parts.items()}
        else:
            schema[key] = [_screening(part, unfinished) for part in parts]
    reference = {"ref": schema.pop("ref")} if "ref" in schema else {}
    return {**_stopping_early(schema, unfinished), **reference}


def _stopping_early(schema: Schema, unfinished: bool) -> Schema:
    wrapped = core_schema.no_info_wrap_validator_function
    match schema["type"]:
        case "function-after":
            return schema["schema"]
        case "list":
            return schema | {"fail_fast": True} | ({"min_length": 0} if unfinished else {})
        case "dict":
            most = schema.pop("max_length", None)
            return wrapped(partial(_by_portions, most), schema)
        case "model":
            fields = schema["schema"] | {"extra_behavior": _extra(schema["cls"])}
            return wrapped(partial(_with_few_unknown_fields, schema["cls"]), fields)
        case "model-field" if unfinished and schema["schema"]["type"] != "default":
            optional = core_schema.with_default_schema(schema["schema"], default=None)
            return schema | {"schema": optional}
        case "tagged-union" if unfinished:
            kinds = list(schema["choices"])
            return wrapped(partial(_of_any_kind, schema["discriminator"], kinds), schema)
    return schema


def _extra(model: type[BaseModel]) -> str:
    return model.model_config.get("extra") or "ignore"


def _by_portions(most: int | None, value: Any, validate: Validate) -> None:
    if isinstance(value, dict) and most is not None and len(value) > most:
        sizes = {"field_type": "Dictionary", "max_length": most, "actual_length": len(value)}
        raise PydanticKnownError("too_long", sizes)
    if isinstance(value, dict) and len(value) > _KEYS_AT_ONCE:
        items = iter(value.items())
        while portion := dict(islice(items, _KEYS_AT_ONCE)):
            validate(portion)
    else:
        validate(value)


def _with_few_unknown_fields(model: type[BaseModel], value: Any, validate: Validate) -> None:
    if isinstance(value, dict) and len(value) > _KEYS_AT_ONCE:
        names = {field.alias or name for name, field in model.model_fields.items()}
        known = {name: value[name] for name in names if name in value}
        _by_portions(None, value, lambda portion: validate(portion | known))
    elif not isinstance(value, model):
        validate(value)


def _of_any_kind(tag: str, kinds: list[str], value: Any, validate: Validate) -> None:
    """The tag may still be to come. The faults are then those of the kind that fits best."""
    if not isinstance(value, dict) or tag in value:
        validate(value)
        return
    failures = []
    for kind in kinds:
        try:
            validate(value | {tag: kind})
        except ValidationError as failure:
            failures.append(failure)
        else:
            return
    raise min(failures, key=_unknown_fields)


def _unknown_fields(failure: ValidationError) -> int:
    return sum(error["type"] == "extra_forbidden" for error in failure.errors())
