"""A script: print the options in some files that no installed library has.

The first argument is the sample generator's configuration. An option counts
whether it is set or, as in a generated sample, commented out.
"""

import importlib.metadata
import pathlib
import re
import sys

from keystoneauth1 import loading
from oslo_config import cfg

from channelsvc.broker import oslo_private


def names(section, options):
    for option in options:
        yield section, option.dest
        for old in option.deprecated_opts:
            name = (old.name or option.dest).replace("-", "_")
            yield old.group or section, name


def known_options(generator):
    """Yield each section and name that the generator's namespaces read."""
    found = importlib.metadata.entry_points(group="oslo.config.opts")
    for namespace in re.findall(r"^namespace = (.+)", generator, re.M):
        for group, options in found[namespace].load()():
            section = getattr(group, "name", group) or "DEFAULT"
            yield from names(section, options)
    # oslo.messaging 17 reads these, and leaves them out of its namespace.
    conf = cfg.ConfigOpts()
    oslo_private.prepare(conf)
    for name in conf.oslo_messaging_metrics:
        yield "oslo_messaging_metrics", name


def unknown_options(text, known):
    known = set(known)
    _, *parts = re.split(r"^#?\[(.+)\]$", text, flags=re.M)
    assert parts, "the file has no section"
    for section, body in zip(parts[::2], parts[1::2], strict=True):
        section = re.sub(":.*", ":name", section)
        # A plugin registers its options once it is chosen.
        if re.search(r"^#?auth_type = (password|<None>)$", body, re.M):
            options = loading.get_auth_plugin_conf_options("password")
            known.update(names(section, options))
        for name in re.findall(r"^#?(\w+) *=", body, re.M):
            if (section, name) not in known:
                yield f"[{section}] {name}"


if __name__ == "__main__":
    generator, *samples = map(pathlib.Path, sys.argv[1:])
    known = set(known_options(generator.read_text()))
    for sample in samples:
        for option in unknown_options(sample.read_text(), known):
            print(sample.name, option)
