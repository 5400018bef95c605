"""Header templates: literal text with ``{field}`` placeholders."""

from collections.abc import Collection
import dataclasses
import re

from channelsvc.model.base import quote

#: Each identity field, and the header that carries it to a backend.
IDENTITY_HEADERS = {
    "channel_id": "X-Channel-Id",
    "network_id": "X-Channel-Network-Id",
    "project_id": "X-Channel-Project-Id",
    "port_id": "X-Channel-Port-Id",
    "instance_id": "X-Channel-Instance-Id",
    "ip": "X-Forwarded-For",
}

_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]|[^{}]+")


@dataclasses.dataclass(frozen=True)
class Placeholder:
    """The place of one field in a template."""

    field: str


def parse(
    template: str, fields: Collection[str] = tuple(IDENTITY_HEADERS)
) -> list[str | Placeholder]:
    """Split a template into literal text and placeholders.

    :raises ValueError: for a lone brace or an unknown field.
    """
    parts: list[str | Placeholder] = []
    for token in _TOKEN.finditer(template):
        text, field = token.group(), token.group(1)
        if field is not None:
            if field not in fields:
                raise ValueError(
                    f"{quote(text)} is not a field: use one of "
                    + ", ".join(f"{{{name}}}" for name in fields)
                    + ", or write {{ and }} for literal braces"
                )
            parts.append(Placeholder(field))
            continue
        if text in ("{", "}"):
            raise ValueError(
                f"has a lone {text!r} at position {token.start()}; "
                f"write {text * 2} for a literal brace"
            )
        literal = text[0] if text in ("{{", "}}") else text
        if parts and isinstance(parts[-1], str):
            parts[-1] += literal
        else:
            parts.append(literal)
    return parts
