"""A many-to-many mapping that can be searched from either side."""

from collections.abc import Iterable, Iterator


class Index:
    """Gives each owner some keys, and finds the owners of a key."""

    def __init__(self) -> None:
        self._keys: dict[str, tuple[str, ...]] = {}
        self._owners: dict[str, set[str]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._owners

    def __iter__(self) -> Iterator[str]:
        return iter(self._owners)

    def find(self, keys: Iterable[str]) -> set[str]:
        """Return the owners of any of these keys."""
        return {each for key in keys for each in self._owners.get(key, ())}

    def replace(self, owner: str, keys: Iterable[str]) -> set[str]:
        """Set an owner's keys, and return those that now have no owner."""
        old, new = self._keys.pop(owner, ()), tuple(set(keys))
        if new:
            self._keys[owner] = new
        for key in old:
            self._owners[key].remove(owner)
        for key in new:
            self._owners.setdefault(key, set()).add(owner)
        unused = {key for key in old if not self._owners[key]}
        for key in unused:
            del self._owners[key]
        return unused
