"""The OpenAPI document: FastAPI's own, and the bodies that routes read for themselves."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service.api.access import PUBLIC_PATHS
from wmdp.schemas import ErrorBody

_REFERENCE = "#/components/schemas/{model}"
_referenced: dict[str, type[BaseModel]] = {"ErrorBody": ErrorBody}


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    _referenced[model.__name__] = model
    return {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}


def json_body(model: type[BaseModel], examples: Mapping[str, Any]) -> dict[str, Any]:
    """A route's `openapi_extra`. The examples are by title."""
    shown = {title: {"value": value} for title, value in examples.items()}
    content = {"application/json": schema_of(model) | {"examples": shown}}
    return {"requestBody": {"required": True, "content": content}}


def complete(app: FastAPI) -> None:
    """Add to the document when it is first asked for, which spares every start the work."""
    generated = app.openapi

    def openapi() -> dict[str, Any]:
        document = generated()
        if "security" not in document:
            _add(document)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _add(document: dict[str, Any]) -> None:
    models = [(model, "validation") for model in _referenced.values()]
    _, found = models_json_schema(models, ref_template=_REFERENCE)  # type: ignore[arg-type]
    components = document["components"]
    components["schemas"] = dict(sorted((found["$defs"] | components["schemas"]).items()))
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}, {}]
    for path in PUBLIC_PATHS & document["paths"].keys():
        for operation in document["paths"][path].values():
            operation["security"] = []
