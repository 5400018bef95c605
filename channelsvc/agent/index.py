"""A many-to-many mapping that can be searched from either side."""

from collections.abc import Iterable, Iterator


class Index:
    """Gives each owner some keys, and finds the owners of a key."""

    def __init__(self) -> None:
        self._keys: dict[str, tuple[str, ...]] = {}
        # Most keys have one owner, and a tuple is a quarter of a set's size.
        self._owners: dict[str, tuple[str] | set[str]] = {}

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
            owners = self._owners[key]
            if isinstance(owners, set) and len(owners) > 1:
                owners.remove(owner)
            else:
                del self._owners[key]
        for key in new:
            match self._owners.get(key):
                case None:
                    self._owners[key] = (owner,)
                case set() as owners:
                    owners.add(owner)
                case (other,):
                    self._owners[key] = {other, owner}
        return {key for key in old if key not in self._owners}
