"""A Sphinx extension that writes os-api-ref source from the OpenAPI document.

An operation's samples are ``samples/OPERATION-{request,response}.json``,
which a test replays against the service.
"""

from collections.abc import Iterator
import json
import pathlib
from typing import Any

from sphinx.application import Sphinx
import yaml

from channelsvc.api import routes
from channelsvc.api.schema import openapi

SOURCE = pathlib.Path(__file__).parent
GENERATED = SOURCE / "generated"
TITLES = {"root": "Discovery", "shares": "Sharing", "opt_outs": "Opt-outs"}
# os-api-ref wants its parameter files in this order.
PLACES = ("header", "path", "query", "body")

Schema = openapi.Schema
Row = tuple[str, dict[str, Any]]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", lambda _: generate())
    return {"parallel_read_safe": True}


def generate() -> None:
    GENERATED.mkdir(exist_ok=True)
    lines, groups = [], set()
    for path, methods in openapi.document(routes.ROUTES)["paths"].items():
        for method, operation in methods.items():
            (group,) = operation["tags"]
            if group not in groups:
                groups.add(group)
                lines += _heading(TITLES.get(group, group.title()), "=")
            lines += _operation(method.upper(), path, operation)
    (GENERATED / "operations.inc").write_text("\n".join(lines))


def _heading(title: str, underline: str) -> list[str]:
    return [title, underline * len(title), ""]


def _operation(method: str, path: str, operation: Schema) -> Iterator[str]:
    yield from _heading(operation["summary"], "-")
    yield from [f".. rest_method:: {method} {path}", ""]
    status, success = next(iter(operation["responses"].items()))
    yield from [operation["description"], "", f"Success: {status}.", ""]
    parameters = [
        _row(
            each["name"],
            each["in"],
            each["schema"] | each,
            each.get("required"),
        )
        for each in operation["parameters"]
    ]
    name = operation["operationId"]
    body = _body(operation.get("requestBody", {}), defaults=True)
    yield from _section(f"{name}-request", "Request", parameters + body)
    yield from _section(f"{name}-response", "Response", _body(success))


def _section(name: str, title: str, rows: list[Row]) -> Iterator[str]:
    if not rows:
        return
    keyed = {f"{PLACES.index(row['in'])}_{label}": row for label, row in rows}
    ordered = dict(sorted(keyed.items(), key=lambda item: item[0].lower()))
    (GENERATED / f"{name}.yaml").write_text(
        yaml.safe_dump(ordered, sort_keys=False)
    )
    yield from _heading(title, "~")
    yield from [f".. rest_parameters:: generated/{name}.yaml", ""]
    for (label, _), key in zip(rows, keyed, strict=True):
        yield f"   - {json.dumps(label)}: {json.dumps(key)}"
    yield ""
    if (SOURCE / "samples" / f"{name}.json").exists():
        yield f".. literalinclude:: samples/{name}.json"
        yield from ["   :language: json", ""]


def _body(message: Schema, defaults: bool = False) -> list[Row]:
    if "content" not in message:
        return []
    schema = message["content"]["application/json"]["schema"]
    return list(_fields("", schema, defaults))


def _fields(prefix: str, schema: Schema, defaults: bool) -> Iterator[Row]:
    schema = _plain(schema)
    if "items" in schema:
        yield from _fields(f"{prefix}[]", schema["items"], defaults)
    for name, field in schema.get("properties", {}).items():
        path = f"{prefix}.{name}".removeprefix(".")
        shown = _plain(field)
        if not defaults:
            shown.pop("default", None)
        required = not defaults or name in schema.get("required", ())
        yield _row(path, "body", shown, required)
        yield from _fields(path, field, defaults)


def _plain(schema: Schema) -> Schema:
    """Follow a reference. Of a choice, the first is the fullest."""
    components = openapi.document(routes.ROUTES)["components"]["schemas"]
    schema = dict(openapi.resolved(schema, components))
    if choices := schema.pop("anyOf", None):
        return _plain(choices[0]) | schema
    return schema


def _row(name: str, place: str, schema: Schema, required: object) -> Row:
    text = schema.get("description", "").replace("*", r"\*")
    if "enum" in schema:
        text += (
            " One of " + ", ".join(f"``{v}``" for v in schema["enum"]) + "."
        )
    for keyword, words in {
        "maxItems": "At most {} items.",
        "maxLength": "At most {} characters.",
        "maximum": "At most {}.",
    }.items():
        if keyword in schema:
            text += " " + words.format(schema[keyword])
    default = schema.get("default")
    if default not in (None, "", []) and not isinstance(default, dict):
        text += f" The default is ``{json.dumps(default)}``."
    return name, {
        "in": place,
        "type": schema.get("type", "object"),
        "required": bool(required),
        "description": text.strip() or "See its fields.",
    }
