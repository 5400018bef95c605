"""``openstack channel diagnose``: why a channel fails, and how to fix it."""

import argparse
import textwrap
from typing import TYPE_CHECKING

from osc_lib.command import command as osc_command

from channelclient import errors
from channelclient.osc import binding, command
from channelclient.osc.channel import add_channel_argument

if TYPE_CHECKING:
    from channelclient.resources import Diagnosis, Hop

_WIDTH = 60


class Diagnose(command.Command, osc_command.Lister):
    """Check each hop from a guest to a channel's backends.

    If one fails, this names the first, gives the command that mends it, and
    exits with status 1.
    """

    _fault: "Hop | None" = None
    _warning = _headline = ""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        parser.add_argument(
            "network",
            metavar="<network>",
            nargs="?",
            help="Network (name or ID); leave it out for an rpc channel that "
            "is bound to --server",
        )
        guest = parser.add_mutually_exclusive_group()
        for kind in "server", "port":
            guest.add_argument(
                f"--{kind}",
                metavar=f"<{kind}>",
                help=f"Check this {kind}'s route, security groups and "
                "identity (name or ID)",
            )

    def run(self, args: argparse.Namespace) -> int:
        super().run(args)
        if self._headline and not self._fault:
            print(self._headline, file=self.app.stdout)
        if self._warning and not self._fault:
            self.app.stdout.flush()
            self.warn(self._warning)
        if hop := self._fault:
            # Raising would work too, but would log it all on one line.
            lines = [f"Failed at {hop.name}: {hop.detail}"]
            lines += [f"To mend it: {hop.remedy}"] if hop.remedy else []
            lines += [f"  {hop.command}"] if hop.command else []
            self.app.stdout.flush()
            for line in lines:
                self.warn(line)
        return 1 if self._fault else 0

    def take_action(self, args: argparse.Namespace) -> command.Table:
        found = self._diagnose(args)
        hops = found.hops
        if found.operating_status in ("DEGRADED", "OFFLINE"):
            self._warning = (
                f"By recent traffic it is {found.operating_status}: "
                f"{found.operating_status_detail}"
            )
        self._fault = next((x for x in hops if x.result == "failed"), None)
        if args.formatter != "table" or args.columns:
            return ["Hop", "Result", "Detail", "Remedy", "Command"], [
                [x.name, x.result, x.detail, x.remedy, x.command] for x in hops
            ]
        self._headline = (
            f"No hop failed. Passed: {found.summary.passed}. Warnings: "
            f"{found.summary.warnings}. Unchecked: {found.summary.unchecked}."
        )
        return ["Hop", "Result", "Detail"], [
            [hop.name, hop.result, self._detail_cell(hop)] for hop in hops
        ]

    def _detail_cell(self, hop: "Hop") -> str:
        """Return a hop's cell. The first fault's remedy is printed apart."""
        parts = [hop.detail]
        if hop.remedy and hop is not self._fault:
            parts.append(f"({hop.remedy})")
        return textwrap.fill(
            errors.one_line(" ".join(parts)), _WIDTH, break_on_hyphens=False
        )

    def _diagnose(self, args: argparse.Namespace) -> "Diagnosis":
        # Slow to import, and every "openstack" command loads this module.
        from channelclient import diagnosis

        binding.require_place(args)
        place = argparse.Namespace(
            network=args.network,
            server=args.server if args.network is None else None,
        )
        try:
            found = binding.locate(self, args.channel, place)
        except (binding.NotBound, errors.NotFound):
            if args.network is None:
                raise
            network = self.client.networks.find(args.network)
            return diagnosis.unbound(self.client, args.channel, network)
        guest = {}
        if args.port is not None:
            guest["port_id"] = self.cloud.port(args.port, found.network_id)
        elif None not in (args.server, args.network):
            guest["server_id"] = self.cloud.server(args.server)
        return self.client.bindings.diagnose(found.id, **guest)
