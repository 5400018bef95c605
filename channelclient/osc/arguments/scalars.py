"""Fields that hold one value."""

from collections.abc import Callable, Mapping
import dataclasses
from typing import Any

from channelclient.osc.arguments import files, parsing
from channelclient.osc.arguments.form import Field, Flags, Verb


@dataclasses.dataclass(frozen=True)
class Value(Field):
    """``--flag VALUE`` sets it, and ``unset --flag`` restores the default."""

    metavar: str = "<text>"
    parse: Callable[[str], Any] = str
    verbs: tuple[Verb, ...] = ("create", "set", "unset")

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        if verb not in self.verbs:
            return
        if verb == "unset":
            self._add(
                flags,
                self.flag,
                action="store_const",
                const=None,
                help=f"Clear --{self.flag}, or restore its default",
            )
        else:
            self._add_setter(flags, verb)

    def _add_setter(self, flags: Flags, verb: Verb) -> None:
        self._add(
            flags,
            self.flag,
            metavar=self.metavar,
            type=self.parse,
            help=self.help,
        )


def choice(
    path: str, flag: str, values: list[str], help: str, **options: Any
) -> Value:
    """Return a field that holds one of a few words."""
    metavar = "{" + ",".join(values) + "}"
    return Value(path, flag, help, metavar, parsing.choice(*values), **options)


@dataclasses.dataclass(frozen=True)
class Secret(Value):
    """A value that may also come from ``--flag-file``."""

    def _add_setter(self, flags: Flags, verb: Verb) -> None:
        either = flags.add_mutually_exclusive_group()
        super()._add_setter(either, verb)
        self._add(
            either,
            f"{self.flag}-file",
            metavar="<file>",
            type=files.line,
            help=f"Read --{self.flag} from a file, or from standard input "
            "with -, so that other users cannot see it",
        )


@dataclasses.dataclass(frozen=True)
class Switch(Field):
    """``--flag`` turns it on; ``--no-flag`` and ``unset --flag`` off."""

    on: Any = True
    off: Any = False

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        undo = (self.off, f"Turn off --{self.flag}")
        choices = {self.flag: (self.on, self.help), f"no-{self.flag}": undo}
        if verb == "unset":
            choices = {self.flag: undo}
        OneOf(self.path, choices).add_flags(flags, "set")


class OneOf(Field):
    """A flag for each value, as in ``--enable | --disable``."""

    def __init__(
        self,
        path: str,
        choices: Mapping[str, tuple[Any, str]],
        verbs: tuple[Verb, ...] = ("create", "set"),
    ) -> None:
        super().__init__(path, next(iter(choices)), "")
        self._choices, self._verbs = choices, verbs

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        if verb not in self._verbs:
            return
        either = flags.add_mutually_exclusive_group()
        for flag, (value, help) in self._choices.items():
            self._add(
                either, flag, action="store_const", const=value, help=help
            )
