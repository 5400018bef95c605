"""What ``bind`` adds for an inbound channel: who may call, and the rule.

The service never changes a security group. The user's own token does.
"""

import argparse
from collections.abc import Sequence
import functools
from typing import TYPE_CHECKING, Any

from keystoneauth1 import exceptions as keystone_errors
from openstack import exceptions as sdk_errors
from osc_lib import exceptions

from channelclient import errors, ingress
from channelclient.osc import command, waiting

if TYPE_CHECKING:
    from channelclient.resources import Binding, Channel

_NEUTRON_ERRORS = sdk_errors.SDKException, keystone_errors.ClientException


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("inbound channels")
    either = flags.add_mutually_exclusive_group()
    either.add_argument(
        "--security-group",
        metavar="<group>",
        action="append",
        default=[],
        help="Add the rule that admits the channel's connections to this "
        "security group (name or ID; can be repeated). Without it, a "
        "terminal is asked, and a script is told the command",
    )
    either.add_argument(
        "--no-security-group",
        action="store_true",
        help="Neither add that rule nor offer to",
    )


class Consent:
    """One ``bind``. It says nothing unless the channel is inbound."""

    def __init__(
        self,
        source: command.Command,
        args: argparse.Namespace,
        channel: "Channel",
    ) -> None:
        self._source, self._args, self._channel = source, args, channel
        self._app: Any = source.app
        self._named: list[Any] = []

    def before_binding(self) -> None:
        """Say who may call, and find the groups that were named."""
        channel = self._channel
        if channel.direction != "inbound":
            if self._args.security_group:
                raise exceptions.CommandError(
                    "--security-group: applies only to an inbound channel"
                )
            return
        self._named = list(map(self._find, self._args.security_group))
        who = f"project {channel.project_id}, which owns it,"
        if channel.callers == "guest_project":
            who = "each guest's own project"
        self._say(
            f"Channel {channel.name!r} is inbound: members of {who} may "
            "connect to the network's guests on TCP port "
            f"{', '.join(map(str, channel.ports))}."
        )

    def after_binding(self, binding: "Binding") -> None:
        """Add the security group rule, offer to, or say how to."""
        if binding.callers is None or self._args.no_security_group:
            return
        asks = self._is_terminal() and self._has_neutron()
        if (self._named or asks) and not binding.sources:
            binding = self._with_address(binding)
        wanted = ingress.rules(self._channel.ports, binding.sources)
        if not wanted:
            self._tell_of_address(binding)
        elif self._named:
            for group in self._named:
                self._add(group, wanted)
        elif asks:
            self._offer(binding, wanted)
        else:
            self._tell(wanted, "GROUP")

    def _with_address(self, binding: "Binding") -> "Binding":
        """Wait for the port of a binding in port mode, if it will get one."""
        if binding.decision != "approved" or not self._channel.enabled:
            return binding
        bindings = self._source.client.bindings
        try:
            return bindings.wait(binding.id, waiting.DEFAULT_SECONDS)
        except errors.ChannelError:
            return bindings.get(binding.id)

    def _tell_of_address(self, binding: "Binding") -> None:
        text = (
            "The binding's port has no address yet. Once 'openstack channel "
            f"binding show {binding.id}' lists its sources, admit them in "
            "the guests' security groups."
        )
        if self._named:
            raise exceptions.CommandError(f"No rule was added. {text}")
        self._say(text)

    def _offer(self, binding: "Binding", wanted: list[ingress.Rule]) -> None:
        try:
            groups = self._groups_that_refuse(binding, wanted)
        except _NEUTRON_ERRORS as error:
            self._say(f"Cannot read the security groups: {error}")
            self._tell(wanted, "GROUP")
            return
        for group in groups:
            self._say(
                f"Security group {group.name!r} does not admit these "
                f"connections, which come from {', '.join(binding.sources)}. "
                "Add a rule? [y/N] ",
                end=" ",
            )
            if self._app.stdin.readline().strip().lower() in ("y", "yes"):
                self._add(group, wanted)
            else:
                self._tell(wanted, group.id)

    def _groups_that_refuse(
        self, binding: "Binding", wanted: list[ingress.Rule]
    ) -> list[Any]:
        """Return a group for each guest that none of its groups admits to."""
        project_id = self._source.cloud.own_project()
        own = {
            group.id: group
            for group in self._neutron.security_groups(project_id=project_id)
        }
        memberships = [
            [own[key] for key in port.security_group_ids if key in own]
            for port in self._neutron.ports(network_id=binding.network_id)
            if port.security_group_ids
            and (not binding.port_ids or port.id in binding.port_ids)
        ] or [[group for group in own.values() if group.name == "default"]]
        chosen: list[Any] = []
        for groups in memberships:
            present = [x for each in groups for x in each.security_group_rules]
            if ingress.missing(wanted, present) and not any(
                group in chosen for group in groups
            ):
                chosen += groups[:1]
        return chosen

    def _find(self, name: str) -> Any:
        if not self._has_neutron():
            raise exceptions.CommandError(
                "--security-group: without Keystone there is no Neutron to "
                "add a rule in"
            )
        # An admin sees every project's "default".
        own = {"project_id": self._source.cloud.own_project()}
        find = self._neutron.find_security_group
        try:
            return find(name, **own) or find(name, ignore_missing=False)
        except _NEUTRON_ERRORS as error:
            raise exceptions.CommandError(
                f"--security-group: {errors.one_line(str(error))}"
            ) from error

    def _add(self, group: Any, wanted: Sequence[ingress.Rule]) -> None:
        for rule in ingress.missing(wanted, group.security_group_rules):
            try:
                made = self._neutron.create_security_group_rule(
                    security_group_id=group.id, **rule
                )
            except _NEUTRON_ERRORS as error:
                raise exceptions.CommandError(
                    "The channel is bound, but Neutron refused the rule "
                    f"({errors.one_line(str(error))}); add it with: "
                    + ingress.command(rule, group.id)
                ) from error
            self._say(
                f"Added rule {made.id} to security group {group.name!r}."
            )

    def _tell(self, wanted: Sequence[ingress.Rule], group: str) -> None:
        self._say("The guests' security groups must admit these connections:")
        for rule in wanted:
            print(f"  {ingress.command(rule, group)}", file=self._app.stderr)

    def _is_terminal(self) -> bool:
        app = self._app
        streams = app.stdin, app.stdout, app.stderr
        return self._args.formatter == "table" and all(
            stream and stream.isatty() for stream in streams
        )

    def _has_neutron(self) -> bool:
        return self._app.client_manager.auth_ref is not None

    @functools.cached_property
    def _neutron(self) -> Any:
        return self._app.client_manager.sdk_connection.network

    def _say(self, text: str, end: str = "\n") -> None:
        line = errors.one_line(text).strip()
        print(line, end=end, file=self._app.stderr, flush=True)
