"""Configuration options: one module per group, each with ``OPTS``."""

from collections.abc import Container, Sequence
import importlib
import importlib.metadata
import pkgutil

from oslo_config import cfg
from oslo_log import log

from channelsvc.conf import bridge

PROJECT = "channelsvc"

#: No process of a host reads these, and their libraries would add 10 MB to
#: each, with an HTTP client that the relay is better off without.
CONTROLLER_GROUPS = frozenset({"database", "keystone", "neutron", "nova"})


def version() -> str:
    """Return the installed release."""
    return importlib.metadata.version(PROJECT)


def fixed_groups(
    without: Container[str] = (),
) -> list[tuple[str, list[cfg.Opt]]]:
    """Return each group that has a fixed name, with its options."""
    groups = []
    for found in pkgutil.iter_modules(__path__):
        if found.name in without:
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        groups.append((getattr(module, "GROUP", found.name), module.OPTS))
    return groups


def list_opts() -> list[tuple[str | cfg.OptGroup, list[cfg.Opt]]]:
    """Return what the sample file and the reference describe."""
    return [*fixed_groups(), (bridge.SAMPLE_BUS, bridge.BUS_OPTS)]


def new(without: Container[str] = ()) -> cfg.ConfigOpts:
    """Return a configuration with its options registered, not yet parsed."""
    conf = cfg.ConfigOpts()
    for group, options in fixed_groups(without):
        conf.register_opts(options, None if group == "DEFAULT" else group)
    log.register_options(conf)
    return conf


def parse(
    conf: cfg.ConfigOpts,
    arguments: Sequence[str] | None,
    default_config_files: list[str] | None = None,
) -> cfg.ConfigOpts:
    """Read the command line, and the files that it names, into ``conf``."""
    conf(
        None if arguments is None else list(arguments),
        project=PROJECT,
        version=version(),
        default_config_files=default_config_files,
        validate_default_values=True,
    )
    return conf
