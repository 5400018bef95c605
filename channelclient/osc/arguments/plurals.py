"""Fields that hold a list or a mapping."""

import argparse
from collections.abc import Callable
import dataclasses
import operator
from typing import Any

from osc_lib import exceptions

from channelclient.osc.arguments import parsing
from channelclient.osc.arguments.form import UNTOUCHED, Field, Flags, Verb


@dataclasses.dataclass(frozen=True)
class Plural(Field):
    """What lists and mappings share: repeated flags, and ways to clear."""

    _CLEARED_BY = {"set": "no"}

    metavar: str = "<name>"
    parse: Callable[[str], list[Any]] = parsing.words
    #: False when the API needs at least one entry.
    clearable: bool = True

    def _add_repeated(
        self, flags: Flags, flag: str, role: str, help: str, **options: Any
    ) -> None:
        options = {"metavar": self.metavar, "type": self.parse} | options
        help = f"{help} (can be repeated)"
        self._add(flags, flag, role, action="extend", help=help, **options)

    def _add_clear(self, flags: Flags, verb: Verb) -> None:
        if self.clearable and verb in self._CLEARED_BY:
            self._add(
                flags,
                f"{self._CLEARED_BY[verb]}-{self.flag}",
                "/clear",
                action="store_true",
                help=f"Remove every --{self.flag} that is set now",
            )

    def _typed(self, args: argparse.Namespace, role: str) -> Any:
        return getattr(args, self.path + role, [])

    def _missing(self, entry: Any) -> exceptions.CommandError:
        return exceptions.CommandError(
            f"--{self.flag}: {entry!r} is not set, so it cannot be removed"
        )


@dataclasses.dataclass(frozen=True)
class Items(Plural):
    """A list: ``--flag`` gives all of it, and ``--add-flag`` one more."""

    #: Tells whether an entry that was typed names a stored one.
    matches: Callable[[Any, Any], bool] = operator.eq
    #: An empty list restricts nothing, so emptying it must be deliberate.
    empty_means_all: bool = False

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        if verb == "unset":
            self._add_repeated(
                flags, self.flag, "/remove", f"Remove one --{self.flag}"
            )
        else:
            self._add_setters(flags, verb)
        self._add_clear(flags, verb)

    def _add_setters(self, flags: Flags, verb: Verb) -> None:
        replaces = ". Replaces the whole list" if verb == "set" else ""
        self._add_repeated(flags, self.flag, "", self.help + replaces)
        if verb == "set":
            self._add_repeated(
                flags,
                f"add-{self.flag}",
                "/add",
                f"Add a --{self.flag}, and keep the others",
            )

    def value(self, args: argparse.Namespace, verb: Verb, old: Any) -> Any:
        if not self.given(args):
            return UNTOUCHED
        whole, clear = self._typed(args, ""), self._typed(args, "/clear")
        items = [] if whole or clear else list(old or [])
        for typed in whole + self._typed(args, "/add"):
            self._put(items, typed)
        for typed in self._typed(args, "/remove"):
            if not any(self.matches(typed, item) for item in old or []):
                raise self._missing(typed)
            items = [item for item in items if not self.matches(typed, item)]
        if self.empty_means_all and not items and not clear:
            raise exceptions.CommandError(
                f"Removing the last --{self.flag} would lift that restriction "
                f"altogether; if you mean to, use 'set --no-{self.flag}'"
            )
        return items

    def _put(self, items: list[Any], typed: Any) -> None:
        for index, item in enumerate(items):
            if self.matches(typed, item) and self.matches(item, typed):
                items[index] = typed
                return
        items.append(typed)


@dataclasses.dataclass(frozen=True)
class OptionalItems(Items):
    """A list whose default is null, which is not the same as empty."""

    _CLEARED_BY = {"create": "no", "set": "no"}

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        super().add_flags(flags, verb)
        if verb == "unset":
            self._add(
                flags,
                f"{self.flag}-list",
                "/default",
                action="store_true",
                help=f"Restore the default of --{self.flag}",
            )

    def value(self, args: argparse.Namespace, verb: Verb, old: Any) -> Any:
        if self._typed(args, "/default"):
            return None
        return super().value(args, verb, old)


@dataclasses.dataclass(frozen=True)
class Tags(Items):
    """As elsewhere in ``openstack``: ``--tag`` adds to what is there."""

    _CLEARED_BY = {"set": "no", "unset": "all"}

    def _add_setters(self, flags: Flags, verb: Verb) -> None:
        self._add_repeated(flags, self.flag, "/add", self.help)


@dataclasses.dataclass(frozen=True)
class Entries(Plural):
    """A mapping: ``--flag`` sets one key, and leaves the others."""

    key_metavar: str = "<name>"
    #: Gives the spelling shared by keys that count as the same.
    fold: Callable[[str], str] = str
    #: Reads entries for ``--flag-file``.
    read: Callable[[str], list[Any]] | None = None

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        if verb == "unset":
            self._add_repeated(
                flags,
                self.flag,
                "/remove",
                f"Remove one --{self.flag}",
                metavar=self.key_metavar,
                type=parsing.words,
            )
        else:
            self._add_repeated(flags, self.flag, "", self.help)
            if self.read:
                self._add_repeated(
                    flags,
                    f"{self.flag}-file",
                    "",
                    f"Read a --{self.flag} from each line of a file, or of "
                    "standard input with -",
                    metavar="<file>",
                    type=self.read,
                )
        self._add_clear(flags, verb)

    def value(self, args: argparse.Namespace, verb: Verb, old: Any) -> Any:
        if not self.given(args):
            return UNTOUCHED
        stored = {self.fold(key): key for key in old or {}}
        patch = dict.fromkeys(
            stored.values() if self._typed(args, "/clear") else ()
        )
        for key in self._typed(args, "/remove"):
            if self.fold(key) not in stored:
                raise self._missing(key)
            patch[stored[self.fold(key)]] = None
        typed: dict[str, Any] = {}
        for key, value in self._typed(args, ""):
            key = stored.setdefault(self.fold(key), key)
            if key in typed and not isinstance(value, list):
                raise exceptions.CommandError(
                    f"--{self.flag}: {key!r} is given twice; give it once"
                )
            typed[key] = typed[key] + value if key in typed else value
        return patch | typed
