"""Lists what the importable ckflow offers, one fact a line, so that two releases can be compared.

`python public_names.py NAMES` prints the listing. The file NAMES has lines of MODULE:NAME or MODULE:NAME.MEMBER.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import runpy
import sys
import typing
import warnings
from pathlib import Path
from unittest import mock

import click

FORMATS = ["program", "package", "experiment", "target", "point"]
#: The modules whose parameters are promised, as well as their names.
STABLE = ["ckflow", "ckflow.hooks", "ckflow.opencl", "ckflow.detect"]
#: Only ckflow makes these, so their constructors may change.
MADE_BY_CKFLOW = ["Buffer", "Data", "Env", "Launch", "Outcome", "Output", "Search", "Setting", "SharedLibrary", "Trial"]
PLAIN = (str, int, float)


def run_module(name, *words):
    """What `python -m NAME WORDS` prints."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", [name, *words]),
        contextlib.redirect_stdout(printed),
        contextlib.suppress(SystemExit),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", RuntimeWarning)  # that the module has been imported already
        runpy.run_module(name, run_name="__main__")
    return printed.getvalue()


def root_command():
    """The click command that `python -m ckflow` starts, wherever it is defined."""
    with mock.patch.object(click.Command, "main", autospec=True, return_value=0) as main:
        run_module("ckflow")
    return main.call_args.args[0]


def command_facts(command, path, parent=None):
    yield path
    context = click.Context(command, parent, **command.context_settings)
    position = 0
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Argument):
            position += 1
            names = [f"argument {position}"]
        else:
            names = parameter.opts + parameter.secondary_opts
        for name in names:
            for fact in parameter_facts(parameter, context):
                yield f"{path} {name}: {fact}"
    if not any(parameter.required for parameter in command.params):
        yield f"{path}: requires nothing"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from command_facts(command.get_command(context, name), f"{path} {name}", context)


def parameter_facts(parameter, context):
    is_switch = getattr(parameter, "is_flag", False)
    yield "takes no value" if is_switch else "takes a value"
    if not parameter.required:
        yield "is optional"
    if parameter.multiple or parameter.nargs == -1:
        yield "may be repeated"
    default = parameter.get_default(context)
    if not is_switch and isinstance(default, PLAIN) and default != "":
        yield f"defaults to {default}"
    for choice in getattr(parameter.type, "choices", ()):
        yield f"may be {choice}"


def schema_facts(schema, path):
    yield path
    for key, inner in schema.get("properties", {}).items():
        if key not in schema.get("required", ()):
            yield f"{path}.{key}: is optional"
        yield from schema_facts(inner, f"{path}.{key}")
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            yield from schema_facts(schema[keyword], f"{path}.*")
    types = schema.get("type", [])
    for value in [*([types] if isinstance(types, str) else types), *schema.get("enum", ())]:
        yield f"{path}: may be {value}"


def members_of(kind):
    members = set(dir(kind))
    if dataclasses.is_dataclass(kind):
        members.update(field.name for field in dataclasses.fields(kind))
    return members


def imported(module, name):
    """As `from MODULE import NAME` gives it."""
    try:
        return getattr(importlib.import_module(module), name)
    except AttributeError:
        return importlib.import_module(f"{module}.{name}")


def name_facts(path):
    module, _, dotted = path.partition(":")
    name, _, member = dotted.partition(".")
    try:
        thing = imported(module, name)
    except ImportError:
        return
    if member:
        if member not in members_of(thing):
            return
        thing = getattr(thing, member, None)
    yield path
    if module in STABLE and dotted not in MADE_BY_CKFLOW and (inspect.isfunction(thing) or inspect.isclass(thing)):
        for fact in signature_facts(thing):
            yield f"{path}: {fact}"
    if path in ("ckflow:tune", "ckflow:tune_kernel") and inspect.isfunction(thing):
        for attribute in sorted(members_of(typing.get_type_hints(thing)["return"])):
            if not attribute.startswith("_"):
                yield f"{path}: its result has {attribute}"


def signature_facts(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in type's, such as an exception's
        return
    required = []
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        yield f"takes {parameter.name}"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"takes {parameter.name} at {position}"
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        elif isinstance(parameter.default, PLAIN) and parameter.default != "":
            yield f"{parameter.name} defaults to {parameter.default}"
    yield f"requires {', '.join(required) or 'nothing'}"


def listing(names):
    yield from command_facts(root_command(), "ckflow")
    for name in FORMATS:
        schema = json.loads(run_module("ckflow.model.schemas", name))
        yield from schema_facts(schema, f"{name} file")
    for name in names:
        yield from name_facts(name)


if __name__ == "__main__":
    print(*sorted(set(listing(Path(sys.argv[1]).read_text().split()))), sep="\n")
