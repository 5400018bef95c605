"""The public classes and functions of the client and the guest driver."""

import importlib
import inspect
import pkgutil

_PACKAGES = "channelclient", "channelguest"


def _ours(value):
    return str(getattr(value, "__module__", "")).startswith(_PACKAGES)


def _modules():
    for package in map(importlib.import_module, _PACKAGES):
        prefix = f"{package.__name__}."
        for found in pkgutil.walk_packages(package.__path__, prefix):
            if ".tests" not in found.name and "._" not in found.name:
                yield importlib.import_module(found.name)


def _members(kind):
    for base in filter(_ours, kind.__mro__):
        for name, value in vars(base).items():
            if (name == "__init__" or not name.startswith("_")) and (
                inspect.isroutine(value) or isinstance(value, property)
            ):
                yield name


def public_names():
    """Return each as ``pkgutil.resolve_name`` takes it."""
    found = set()
    for module in _modules():
        for name, value in vars(module).items():
            home = getattr(value, "__module__", None)
            if name.startswith("_") or home != module.__name__:
                continue
            if inspect.isclass(value) or inspect.isroutine(value):
                found.add(f"{home}:{name}")
            if inspect.isclass(value):
                found.update(f"{home}:{name}.{x}" for x in _members(value))
    return sorted(found)


def describe(name):
    """Return what a caller may rely on, and the arguments it must give."""
    value = pkgutil.resolve_name(name)
    offers, requires = [], []
    if inspect.isclass(value):
        offers = [
            f"is a {base.__name__}"
            for base in value.__mro__
            if issubclass(base, Exception)
        ]
    elif callable(value):
        parameters = inspect.signature(value).parameters.values()
        for position, each in enumerate(parameters):
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                offers.append(f"any {each.kind.description}")
                continue
            offers.append(each.name)
            if each.kind != each.KEYWORD_ONLY:
                offers.append(f"{each.name} at {position}")
            if each.default is each.empty:
                requires.append(each.name)
    return {"offers": offers, "requires": requires}
