"""How one configuration is built. A recipe holds only what reaches the compiler, so run-time choices never rebuild."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import join, quote

from ckflow.build.tools import builder_for, is_cross
from ckflow.deps.env import Env, shell_text
from ckflow.schema.choices import FLAGS
from ckflow.schema.program import Build
from ckflow.schema.templates import fill, fill_command, placeholders
from ckflow.schema.values import Config
from ckflow.transport.link import Link
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of

#: The caller's own flags would be added to those that are being compared.
UNSET_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS")
_UNSET = (*UNSET_FLAGS, "MAKEFLAGS", "MFLAGS", "MAKELEVEL")


@dataclass(frozen=True)
class Recipe:
    """The command that builds one configuration, and where it runs."""

    #: Holds no paths, because it is part of a point's identity.
    key: str
    flags: list[str]
    binary: str
    words: list[str]
    #: Shell text that sets up the environment, and the variables that it decides.
    setup: str
    overridden: list[str]
    #: The target itself, or the host for a cross-compiler.
    builder: Link


def make_recipe(spec: Build, config: Config, deps: Mapping[str, Env], link: Link, host: Link) -> Recipe:
    """The recipe that builds one configuration with these dependencies."""
    compiler = next((env for env in deps.values() if "compiler" in env.tags), None)
    builder = builder_for(compiler, link, host)
    values = {**config, **{role: env.path for role, env in deps.items()}, "program_dir": "."}
    # The choice `flags` has no value unless it is declared or given.
    templates = _macro_flags(spec.defines, config)
    templates += [flag for flag in spec.flags if flag != f"{{{FLAGS}}}" or FLAGS in config]
    flags = [word for flag in templates for word in _flag_words(flag, values)]
    is_static = bool(compiler and spec.static and is_cross(compiler, link) and "android" not in compiler.tags)
    envs = [env for env in deps.values() if builder is link or env.target != link.target.name]
    setup = f"unset {' '.join(_UNSET)}\n{shell_text(envs)}"
    if spec.sources:
        assert compiler
        if is_static:
            flags.append("-static")
        words = [compiler.path, *(fill(source, values) for source in spec.sources), *flags]
    else:
        words = fill_command(spec.command, values)
        if spec.flags or spec.defines:
            setup += f"export CFLAGS={quote(join(flags))} CXXFLAGS={quote(join(flags))}\n"
        if is_static:
            setup += "export LDFLAGS=-static\n"
    binary = fill(spec.binary, values) or ("program" if spec.sources else "")
    anonymous = {**values, **{role: env.fingerprint for role, env in deps.items()}}
    texts = [fill(text, anonymous) for text in (*spec.sources, *templates)]
    command = spec.command and fill_command(spec.command, anonymous)
    key = hash_of(texts, command, is_static, binary, [env.fingerprint for env in deps.values()])
    overridden = [*_UNSET, *(name for env in envs for name in env.variables)]
    return Recipe(key, flags, binary, words, setup, overridden, builder)


def _macro_flags(names: Sequence[str], config: Config) -> list[str]:
    flags = []
    for name in names:
        if config[name] is True:
            flags.append(f"-D{name}")
        elif config[name] is not False:
            flags.append(f"-D{name}={{{name}}}")
    return flags


def _flag_words(flag: str, values: Mapping[str, object]) -> list[str]:
    """A choice that stands alone may hold several flags, or none."""
    text = fill(flag, values)
    if not any(flag == f"{{{name}}}" for name in placeholders(flag)) or text.startswith("/"):
        return [text]
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read the flags {text!r}: {str(error).lower()}.") from None
