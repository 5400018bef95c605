"""``openstack channel preset``: starting points for well-known jobs."""

import argparse
from collections.abc import Mapping
from typing import Any

from channelclient.osc import command


def overlay(
    preset: Mapping[str, Any], patch: Mapping[str, Any]
) -> dict[str, Any]:
    """Apply a JSON merge patch to a preset's fields."""
    merged = dict(preset)
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif type(value) is dict:
            merged[name] = overlay(merged.get(name, {}), value)
        else:
            merged[name] = value
    return merged


class ListPresets(command.Lister):
    """List the presets that ``channel create --preset`` takes."""

    COLUMNS = {
        "Name": "name",
        "Protocol": "channel.protocol",
        "Ports": "channel.ports",
        "Description": "description",
    }
    LONG_COLUMNS = {"Binding Mode": "binding_mode", "Notes": "notes"}
    PAGED = False

    def take_action(self, args: argparse.Namespace) -> command.Table:
        return self.table(args, self.client.presets.list())


class ShowPreset(command.ShowOne):
    """Show a preset."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("preset", metavar="<preset>", help="Its name")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        return self.show(self.client.presets.get(args.preset))
