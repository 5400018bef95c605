"""Flags that narrow a list. Each one's path is its query parameter."""

from channelclient.osc.arguments.form import Field
from channelclient.osc.arguments.scalars import OneOf, Value


def either(path: str, yes: str, no: str, opposite: str) -> OneOf:
    """Return the two flags of a filter that is true or false."""
    return OneOf(
        path,
        {
            yes: (True, f"Only {path} ones"),
            no: (False, f"Only {opposite} ones"),
        },
    )


def of(kind: str) -> Value:
    """Return the filter by a related object. Its name must be resolved."""
    help = f"Only those of this {kind} (name or ID)"
    return Value(f"{kind}_id", kind, help, f"<{kind}>")


NAME = Value("name", "name", "Only those with this name", "<name>")
ENABLED = either("enabled", "enable", "disable", "disabled")
TAGS: list[Field] = [
    Value(path, flag, f"{help} of these tags", "<tag>[,<tag>,...]")
    for path, flag, help in (
        ("tags", "tags", "Only those with all"),
        ("tags_any", "any-tags", "Only those with any"),
        ("not_tags", "not-tags", "Leave out those with all"),
        ("not_tags_any", "not-any-tags", "Leave out those with any"),
    )
]
