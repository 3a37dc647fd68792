"""A request's body as JSON."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wmdp_engine.parsing import explain, without_twins
from wmdp_engine.trusted.errors import ProblemError

Shape = TypeVar("Shape", bound=BaseModel)


def read_json(body: bytes) -> Any:
    """NaN passes, so that validation can name its place."""
    try:
        return json.loads(body, object_pairs_hook=without_twins)
    except ProblemError:
        raise
    except RecursionError:
        raise ProblemError("body: it is nested too deeply; no request needs 10 levels") from None
    except ValueError as error:
        raise ProblemError(f"body: it is not JSON ({error}); send JSON in UTF-8") from None


def read_as(shape: type[Shape], body: bytes) -> Shape:
    document = read_json(body)
    if not isinstance(document, dict):
        raise ProblemError(f"body: send an object, with {', '.join(shape.model_fields)}")
    try:
        return shape.model_validate(document)
    except ValidationError as error:
        raise ProblemError(explain(error.errors(include_url=False), document)) from None
