"""The keyword arguments that write each resource, for type checkers.

Values are JSON, as the API reference gives them. In an update, None restores
a default, a mapping is merged and a list is replaced.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Required, TypedDict


class ChannelChanges(TypedDict, total=False):
    name: str
    description: str | None
    ports: Sequence[int] | None
    hostnames: Sequence[str] | None
    backends: Sequence[Mapping[str, Any]]
    balance: str | None
    visibility: str | None
    approval: str | None
    require: str | None
    proxy_protocol: bool | None
    proxy_tlvs: bool | None
    identity: str | None
    source_address: str | None
    idle_timeout: int | None
    limits: Mapping[str, int | None] | None
    health_check: Mapping[str, Any] | None
    http: Mapping[str, Any] | None
    rpc: Mapping[str, Any]
    signing_secret: str | None
    enabled: bool | None
    tags: Sequence[str] | None
    delegated: bool | None


class NewChannel(ChannelChanges, total=False):
    protocol: Required[str]
    project_id: str
    direction: str
    callers: str


class BindingChanges(TypedDict, total=False):
    port_ids: Sequence[str] | None
    mode: str | None
    subnet_id: str | None
    ip_address: str | None


class NewBinding(BindingChanges, total=False):
    channel_id: Required[str]
    network_id: str
    server_id: str
    alias: str
    link: str


class RuleChanges(TypedDict, total=False):
    name: str | None
    description: str | None
    all_networks: bool | None
    project_ids: Sequence[str] | None
    network_tags: Sequence[str] | None
    network_ids: Sequence[str] | None
    mandatory: bool | None
    mode: str | None
    enabled: bool | None
    servers: bool | None
    link: str | None
    alias_key: str | None


class NewRule(RuleChanges):
    channel_id: str


class QuotaChanges(TypedDict, total=False):
    channels: int | None
    bindings: int | None
    backend_cidrs: Sequence[str] | None
    port_backends: bool | None
