"""The names that users and their programs rely on, a line for each."""

import contextlib
import functools
import importlib.util
import io
import pathlib
import pkgutil
import re
import subprocess
import sys
import tomllib
from unittest import mock

from cliff import lister, show
from oslo_config import cfg
from oslo_log import log
import prometheus_client
from prometheus_client import parser

import channelsvc
from channelsvc.tests.compatibility import examples, internals

_ROOT = pathlib.Path(channelsvc.__file__).parents[1]
_FLAG = re.compile(r"^  (--[\w-]+)", re.MULTILINE)
_SUBCOMMANDS = re.compile(r"^  \{([\w,-]+)\}", re.MULTILINE)


def _project():
    return tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]


def _load(group):
    targets = _project()["entry-points"][group]
    return {key: pkgutil.resolve_name(each) for key, each in targets.items()}


def installed():
    """Entry points that load, extras, units and the WSGI module."""
    for group, targets in _project()["entry-points"].items():
        # These import Heat, which only the cloud suite has. It loads them.
        names = targets if group.startswith("heat.") else _load(group)
        yield from (f"entry point {group} {name}" for name in names)
    yield from (f"extra {x}" for x in _project()["optional-dependencies"])
    for unit in _ROOT.glob("etc/systemd/*.service"):
        yield f"unit {unit.name}"
    if importlib.util.find_spec("channelsvc.wsgi.api"):
        yield "module channelsvc.wsgi.api"


def _help(main, words):
    with (
        mock.patch("sys.argv", [*words, "--help"]),
        mock.patch.dict("os.environ", NO_COLOR="1"),
        contextlib.redirect_stdout(io.StringIO()) as text,
        contextlib.suppress(SystemExit),
    ):
        main()
    return text.getvalue()


def _usages(main, words, ignored):
    text = _help(main, words)
    if text:
        yield " ".join(words)
    for flag in set(_FLAG.findall(text)) - ignored:
        yield " ".join([*words, flag])
    for group in _SUBCOMMANDS.findall(text):
        for word in group.split(","):
            # A choice of argument, unlike a subcommand, has no help.
            if _help(main, [*words, word]) == text:
                yield " ".join([*words, word])
            else:
                yield from _usages(main, [*words, word], ignored)


def programs():
    """Console scripts, with subcommands and flags that are not oslo's."""
    bare = cfg.ConfigOpts()
    log.register_options(bare)
    oslos = set(_FLAG.findall(_help(lambda: bare(version="0"), ["bare"])))
    ignored = oslos - {"--config-file"}
    for name, target in _project()["scripts"].items():
        main = pkgutil.resolve_name(target)
        if name in ("channelsvc-agent", "channelsvc-relay"):
            main = functools.partial(_run_apart, main.__module__)
        yield from _usages(main, [name], ignored)


def _run_apart(module):
    """Run a program that forks, or changes how its process imports."""
    command = [sys.executable, "-m", module, *sys.argv[1:]]
    print(subprocess.check_output(command, text=True))


def _arguments(command):
    actions = command.get_parser("")._actions
    positional = [each for each in actions if not each.option_strings]
    for action in actions:
        for flag in action.option_strings or [
            f"argument {positional.index(action) + 1}"
        ]:
            yield flag if action.nargs == 0 else f"{flag} VALUE"
            yield from (f"{flag} {each}" for each in action.choices or ())


def commands():
    """The ``openstack`` commands, with arguments that are not cliff's."""
    cliffs = set()
    for base in lister.Lister, show.ShowOne:
        plain = type("Plain", (base,), {"take_action": None})
        cliffs.update(_arguments(plain(None, None)))
    for name, kind in _load("openstack.channel.v1").items():
        words = name.replace("_", " ")
        yield words
        for argument in set(_arguments(kind(None, None))) - cliffs:
            yield f"{words} {argument}"


def options():
    for group, found in _load("oslo.config.opts")["channelsvc"]():
        section = getattr(group, "name", group)
        yield f"[{section}]"
        if section in ("neutron", "nova"):
            continue  # Their options are keystoneauth's.
        for option in found:
            yield f"[{section}] {option.dest}"
            yield from (
                f"[{section}] {option.dest} = {choice}"
                for choice in getattr(option.type, "choices", None) or ()
            )
            for old in option.deprecated_opts if section != "database" else ():
                name = (old.name or option.dest).replace("-", "_")
                yield f"[{old.group or section}] {name}"


def policies():
    for rule in _load("oslo.policy.policies")["channelsvc"]():
        yield rule.name
        if rule.deprecated_rule:
            yield rule.deprecated_rule.name


def metrics(page):
    """The series on a Prometheus page, with their types and labels."""
    for family in parser.text_string_to_metric_families(page):
        for sample in family.samples:
            if sample.name.startswith("channelsvc_"):
                yield f"{family.type} {sample.name}"
                yield from (f"{sample.name} {key}" for key in sample.labels)


def host_metrics():
    registry = internals.host_metrics(examples.example)
    return metrics(prometheus_client.generate_latest(registry).decode())


def _fields(document, schema, path):
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.split("/")[-1]]
    if "type" in schema:
        yield f"{path} is {schema['type']}"
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for choice in *schema.get("anyOf", ()), *schema.get("oneOf", ()):
        yield from _fields(document, choice, path)
    for name, part in schema.get("properties", {}).items():
        yield from _fields(document, part, f"{path}.{name}")
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            yield from _fields(document, schema[key], f"{path}[]")


def routes(document):
    """The routes of an OpenAPI document, with parameters and fields."""
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            for each in operation.get("parameters", ()):
                where = f"{route} {each['in']} {each['name']}"
                yield from _fields(document, each["schema"], where)
            bodies = {"request": operation.get("requestBody", {})}
            for status, response in operation["responses"].items():
                if status.startswith("2"):
                    yield f"{route} {status}"
                    bodies[status] = response
            for name, body in bodies.items():
                for content in body.get("content", {}).values():
                    where = f"{route} {name} $"
                    yield from _fields(document, content["schema"], where)


#: Those that need no running service, by the name of their sample.
LISTS = {
    "installed": installed,
    "programs": programs,
    "commands": commands,
    "options": options,
    "policies": policies,
    "host-metrics": host_metrics,
}
