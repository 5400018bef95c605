"""The ``openstack channel`` commands.

``openstack`` imports all of these modules whatever command it runs, so they
import the client, and with it pydantic, only for type checking.
"""

import importlib
import sys

# These were released directly under this package, and still import from here.
for _name in [
    "channel_form",
    "files",
    "filters",
    "form",
    "parsing",
    "plurals",
    "scalars",
]:
    sys.modules[f"{__name__}.{_name}"] = globals()[_name] = (
        importlib.import_module(f"{__name__}.arguments.{_name}")
    )
