"""The OpenAPI 3.1 document, made from the route table and the models."""

import copy
import functools
import inspect
import re
from typing import Any

import pydantic
from pydantic import json_schema

from channelsvc.api.schema import microversions, paging, views
from channelsvc.api.schema.route import PARAMETERS, Body, Route
from channelsvc.model.base import Since

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/"
_JSON = "application/json"
_FAULTS = Body(views.Faults)
_LINK = Body(views.Link)
_WITHOUT_ETAG = "agents", "opt_outs"
_IF_MATCH: Schema = {
    "name": "If-Match",
    "in": "header",
    "description": "Refuse with 412 unless this is the ETag.",
    "schema": {"type": "string"},
}


def _generator(version: str) -> type[json_schema.GenerateJsonSchema]:
    """Return a schema generator that leaves out all that is newer."""

    class Generator(json_schema.GenerateJsonSchema):
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

        def encode_default(self, dft: Any) -> Any:
            return super().encode_default(microversions.render(dft, version))

        def model_schema(self, schema: Any) -> Schema:
            result = super().model_schema(schema)
            for (name, *deeper), since in microversions.marks(schema["cls"]):
                if name in result["properties"] and set(deeper) <= {"*"}:
                    _apply_mark(result, name, since, version)
            return result

    return Generator


def _apply_mark(model: Schema, name: str, since: Since, version: str) -> None:
    field = model["properties"][name]
    if not microversions.is_newer(since.version, version):
        what = f"The value {since.value}" if since.value else "It"
        field["description"] += (
            f" {what} is new in microversion {since.version}."
        )
    elif since.value:
        for choice in field.get("anyOf", [field.get("items", field)]):
            if since.value in choice.get("enum", ()):
                choice["enum"].remove(since.value)
    else:
        del model["properties"][name]
        if name in model.get("required", ()):
            model["required"].remove(name)


@functools.cache
def document(routes: tuple[Route, ...], version: str = "") -> Schema:
    """Return the document of a microversion, by default of the newest.

    It is shared, so do not change it.
    """
    version = version or microversions.VERSIONS[-1]
    served = [
        r for r in routes if not microversions.is_newer(r.since, version)
    ]
    wanted: dict[tuple[Any, json_schema.JsonSchemaMode], None] = {}
    for route in served:
        if route.request:
            wanted[route.request.model, "validation"] = None
        for body in route.response, _FAULTS, _LINK:
            if body:
                wanted[body.model, "serialization"] = None
    found, shared = pydantic.TypeAdapter.json_schemas(
        [(model, mode, pydantic.TypeAdapter(model)) for model, mode in wanted],
        ref_template=_REFERENCE + "{model}",
        schema_generator=_generator(version),
    )
    components = shared["$defs"]

    def returned(body: Body) -> Schema:
        item = found[body.model, "serialization"]
        if not body.many:
            return _wrapped(body, item)
        links = found[views.Link, "serialization"]
        return _object(
            {
                f"{body.key}": {"type": "array", "items": item},
                f"{body.key}_links": {
                    "type": "array",
                    "items": links,
                    "description": "The next page, unless this is the last.",
                },
            }
        )

    paths: dict[str, Schema] = {}
    for route in served:
        operation = _operation(route, version)
        success: Schema = {"description": "It is done."}
        if route.response:
            success["content"] = _content(returned(route.response))
        operation["responses"] = {str(route.status): success} | {
            statuses: {"$ref": "#/components/responses/Faults"}
            for statuses in ("4XX", "503")
        }
        if route.request and not (route.request.optional and version == "1.0"):
            schema = found[route.request.model, "validation"]
            if route.method == "PATCH":
                schema = _patch(schema, components)
            operation["requestBody"] = {
                "required": not route.request.optional,
                "content": _content(_wrapped(route.request, schema)),
            }
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    token = {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}
    faults = {
        "description": "It is refused, and nothing has changed.",
        "content": _content(returned(_FAULTS)),
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Channels for OpenStack",
            "version": version,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": {"Faults": faults},
            "securitySchemes": {"token": token},
        },
    }


def _operation(route: Route, version: str) -> Schema:
    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
    group = route.handler.__module__.rpartition(".")[2]
    operation = {
        "operationId": f"{group}_{route.handler.__name__}",
        "tags": [group],
        "summary": summary.rstrip("."),
        "description": " ".join(more.split()),
        "parameters": _parameters(route, version),
    }
    return operation | ({"security": []} if route.public else {})


def _parameters(route: Route, version: str) -> list[Schema]:
    parameters = []
    for name in re.findall(r"{(\w+)}", route.path):
        description = f"The {name.replace('_', ' ')}."
        schema = PARAMETERS[name].json_schema()
        in_path = _parameter(name, "path", description, schema)
        parameters.append(in_path | {"required": True})
    query = route.query or paging.Query
    described = query.model_json_schema(schema_generator=_generator(version))
    for name, field in described["properties"].items():
        description = field.pop("description")
        if name == "sort" and issubclass(query, paging.Page):
            keys = ", ".join(query.sort_keys(version))
            description += f" The keys are {keys}."
        # A query string has no null: a parameter is left out instead.
        schema = field["anyOf"][0] if "anyOf" in field else field
        parameters.append(_parameter(name, "query", description, schema))
    changes = route.method != "GET" and route.status != 201
    if changes and route.path.split("/")[2] not in _WITHOUT_ETAG:
        parameters.append(_IF_MATCH)
    return parameters


def _parameter(name: str, place: str, text: str, schema: Schema) -> Schema:
    return {"name": name, "in": place, "description": text, "schema": schema}


def _object(properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _wrapped(body: Body, schema: Schema) -> Schema:
    return _object({body.key: schema}) if body.key else schema


def _content(schema: Schema) -> Schema:
    return {_JSON: {"schema": schema}}


def resolved(schema: Schema, components: Schema) -> Schema:
    """Return a schema with its own reference, if it is one, followed."""
    if "$ref" not in schema:
        return schema
    named = components[schema["$ref"].removeprefix(_REFERENCE)]
    rest = {key: value for key, value in schema.items() if key != "$ref"}
    return {**named, **rest}


def _patch(schema: Schema, components: Schema) -> Schema:
    """Return a merge patch's schema: nothing is required, all may be null."""
    schema = copy.deepcopy(resolved(schema, components))
    for keyword in "required", "default", "title":
        schema.pop(keyword, None)
    if "anyOf" in schema:
        schema["anyOf"] = [_patch(one, components) for one in schema["anyOf"]]
    for name, field in schema.get("properties", {}).items():
        schema["properties"][name] = _nullable(_patch(field, components))
    if isinstance(values := schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = _nullable(values)
    return schema


def _nullable(schema: Schema) -> Schema:
    null = {"type": "null"}
    if null in schema.get("anyOf", []):
        return schema
    described = {k: schema.pop(k) for k in ["description"] if k in schema}
    return {"anyOf": [schema, null], **described}
