"""The flow that every set and unset command follows."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions

from channelclient.osc import command
from channelclient.osc.arguments.form import Form, Verb

if TYPE_CHECKING:
    from channelclient.resources import Resource


class Edit(command.Command):
    """Reads an object and writes it back changed, guarded by its ETag."""

    FORM: Form
    VERB: Verb = "set"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        self.FORM.add_flags(parser, self.VERB)

    def change(
        self, args: argparse.Namespace
    ) -> Callable[["Resource"], dict[str, Any]]:
        """Return the function from an object to its merge patch."""
        if not any(field.given(args) for field in self.FORM):
            raise exceptions.CommandError(
                f"Nothing to {self.VERB}: give at least one option; --help "
                "lists them"
            )
        return lambda current: self.FORM.patch(
            args, self.VERB, current.to_dict()
        )
