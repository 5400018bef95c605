"""Putting off imports that a library makes for features that we do not use.

``importlib.util.LazyLoader`` would not do: before Python 3.12 an ``import``
statement itself loads such a module.
"""

import importlib
import sys
import threading
import types
from typing import Any

_LOCK = threading.RLock()


class _Deferred(types.ModuleType):
    """Stands in for a module, and imports it when anything of it is used."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # ``inspect`` asks this of every module.
            raise AttributeError(name)
        with _LOCK:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def defer(*names: str) -> None:
    """Have ``import NAME`` load nothing until the module is used."""
    for name in names:
        sys.modules.setdefault(name, _Deferred(name))
