"""An auto-bind rule: a channel, bound to the networks or servers it names."""

import collections
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from channelsvc.model import text
from channelsvc.model.base import Model, Since
from channelsvc.model.intent import history, rpc
from channelsvc.model.observed.network import NetworkSummary

_NetworkTag = Annotated[
    str, Field(min_length=1, max_length=255), AfterValidator(text.printable)
]
# Nova's own rule for the keys of a server's metadata.
_MetadataKey = Annotated[
    str,
    Field(max_length=255),
    AfterValidator(
        text.matching(
            r"[A-Za-z0-9_:. -]+",
            "must be ASCII letters, digits, spaces, '_', ':', '.' and '-'",
        )
    ),
]

#: Something that a network has: ``("project", ID)``, say.
Selector = tuple[str, str]
ANY_NETWORK: Selector = ("any", "")


def selectors_of(network: NetworkSummary) -> list[Selector]:
    return [
        ANY_NETWORK,
        ("network", network.id),
        ("project", network.project_id),
        *(("tag", tag) for tag in network.tags),
    ]


class RuleSpec(Model):
    """Everything that an admin sets."""

    channel_id: text.Uuid = Field(
        description="The channel to bind. Cannot be changed."
    )
    name: Annotated[
        str, Field(max_length=255), AfterValidator(text.printable)
    ] = Field(default="", description="A name for people; not unique.")
    description: text.Description = Field(
        default="", description="What the rule is for."
    )
    all_networks: bool = Field(
        default=False, description="Match every network that is not external."
    )
    project_ids: text.Distinct[text.ProjectId] = Field(
        default=[],
        max_length=1000,
        description="Match the networks, or servers, of these projects.",
    )
    network_tags: text.Distinct[_NetworkTag] = Field(
        default=[],
        max_length=50,
        description="Match networks that have all of these tags, and that "
        "belong to one of project_ids if there are any.",
    )
    network_ids: text.Distinct[text.Uuid] = Field(
        default=[],
        max_length=1000,
        description="Match these networks too, even if they are external.",
    )
    mandatory: bool = Field(
        default=False,
        description="Networks cannot opt out, and it wins port conflicts.",
    )
    enabled: bool = Field(
        default=True, description="A disabled rule matches nothing."
    )

    mode: Annotated[Literal["link_local", "auto"], Since("1.1")] = Field(
        default="link_local",
        description="With auto, it binds in port mode where guests cannot "
        "reach the link-local address.",
    )

    servers: Annotated[bool, Since("1.1")] = Field(
        default=False,
        description="Bind an rpc channel to each server of project_ids, and "
        "not to their networks. Cannot be changed.",
    )
    link: Annotated[rpc.Link | Literal["network"] | None, Since("1.1")] = (
        Field(
            default=None,
            description="How the servers are reached; virtio_serial by "
            "default.",
        )
    )
    alias_key: Annotated[_MetadataKey | None, Since("1.1")] = Field(
        default=None,
        description="The key in each server's Nova metadata that holds its "
        "alias. A server without it is not bound. The projects must be the "
        "channel's own, or trusted by the operator.",
    )

    @model_validator(mode="after")
    def _selects_one_kind(self) -> Self:
        if not self.servers:
            for field in "link", "alias_key":
                if getattr(self, field):
                    raise ValueError(
                        f"{field}: applies only to a rule for servers"
                    )
            return self
        if not self.project_ids:
            raise ValueError("project_ids: is required in a rule for servers")
        for field in "all_networks", "network_tags", "network_ids", "mode":
            if getattr(self, field) != RuleSpec.model_fields[field].default:
                raise ValueError(
                    f"{field}: does not apply to a rule for servers"
                )
        return self

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        narrowed = self.project_ids or self.network_tags
        if self.all_networks and narrowed:
            raise ValueError(
                "all_networks: cannot go with projects or network tags; "
                "leave out one or the other"
            )
        if not (self.all_networks or narrowed or self.network_ids):
            raise ValueError(
                "all_networks: must be true, unless the rule names some "
                "projects, network tags or networks"
            )
        return self

    @property
    def selectors(self) -> list[Selector]:
        """Every network that it matches has one of these."""
        if self.servers:
            return []
        found = [("network", each) for each in self.network_ids]
        if self.project_ids:
            return found + [("project", each) for each in self.project_ids]
        if self.network_tags:
            return [*found, ("tag", self.network_tags[0])]
        return [*found, ANY_NETWORK] if self.all_networks else found

    @property
    def binding_link(self) -> rpc.Link | None:
        """The ``link`` of a server's binding, which is None on a network."""
        if self.link == "network":
            return None
        return self.link or rpc.DEFAULT_LINK

    def matches(self, network: NetworkSummary) -> bool:
        if self.servers or not self.enabled:
            return False
        if network.id in self.network_ids:
            return True
        if network.external:
            return False
        if self.project_ids and network.project_id not in self.project_ids:
            return False
        if self.network_tags:
            return set(self.network_tags) <= set(network.tags)
        return self.all_networks or bool(self.project_ids)


class Rule(history.Stored, RuleSpec):
    """A stored rule."""

    id: text.Uuid = Field(description="The rule's id.")


class RuleIndex:
    """Finds the rules that bear on a network, without trying all of them."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._positions = collections.defaultdict(list)
        for position, rule in enumerate(rules):
            own = [] if rule.unreadable else rule.selectors
            for selector in ("rule", rule.id), *own:
                self._positions[selector].append(position)

    def candidates(
        self, network: NetworkSummary, rule_ids: Iterable[str]
    ) -> list[Rule]:
        """Return, in order, those that may match it or have these ids."""
        wanted = [*selectors_of(network), *(("rule", x) for x in rule_ids)]
        found = {n for x in wanted for n in self._positions.get(x, ())}
        return [self._rules[position] for position in sorted(found)]
