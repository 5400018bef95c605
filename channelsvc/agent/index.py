"""A many-to-many mapping that can be searched from either side."""

from collections.abc import Collection, Iterable, Iterator


class Index:
    """Gives each owner some keys, and finds the owners of a key."""

    def __init__(self) -> None:
        # Most have one of the other, which is then held with no container.
        self._keys: dict[str, str | tuple[str, ...]] = {}
        self._owners: dict[str, str | set[str]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._owners

    def __iter__(self) -> Iterator[str]:
        return iter(self._owners)

    def find(self, keys: Iterable[str]) -> set[str]:
        """Return the owners of any of these keys."""
        found: set[str] = set()
        for owners in map(self._owners.get, keys):
            if isinstance(owners, str):
                found.add(owners)
            elif owners:
                found |= owners
        return found

    def keys_of(self, owner: str) -> Collection[str]:
        return _all(self._keys.get(owner, ()))

    def replace(self, owner: str, keys: Iterable[str]) -> set[str]:
        """Set an owner's keys, and return those that now have no owner."""
        old, new = _all(self._keys.pop(owner, ())), tuple(set(keys))
        if new:
            self._keys[owner] = new[0] if len(new) == 1 else new
        for key in old:
            owners = self._owners[key]
            if isinstance(owners, set) and len(owners) > 1:
                owners.remove(owner)
            else:
                del self._owners[key]
        for key in new:
            match self._owners.get(key):
                case None:
                    self._owners[key] = owner
                case set() as owners:
                    owners.add(owner)
                case str() as other:
                    self._owners[key] = {other, owner}
        return {key for key in old if key not in self._owners}


def _all(held: str | Collection[str]) -> Collection[str]:
    return (held,) if isinstance(held, str) else held
