"""Installing the variants of a package that `ckflow install` names."""

import itertools
from collections.abc import Mapping, Sequence

from ckflow.deps.env import Env
from ckflow.deps.from_source import agree_to_build, build_env
from ckflow.deps.package import Package, find_package
from ckflow.deps.resolver import Resolver
from ckflow.model.choices import find_choice
from ckflow.model.errors import InputError
from ckflow.model.requirement import Requirement
from ckflow.model.values import Scalar


def install_variants(resolver: Resolver, name: str, settings: Mapping[str, Sequence[Scalar]]) -> list[Env]:
    """Install every combination of the settings, of a package and of those that its `also` lists."""
    if name not in resolver.packages and not settings:
        for env in resolver.registry.all():
            if env.name == name and env.build:
                return [_install_source(resolver, source) for source in resolver.refresh(env)]
    package = find_package(resolver.packages, name)
    axes = {}
    for key, values in settings.items():
        axes[key] = find_choice(package.choices, key, name, "ckflow show packages").expand(values)
    packages = [package]
    if package.install:
        packages += [find_package(resolver.packages, other) for other in package.install.also]
        if not package.install.wheel and not any(map(resolver.can_install, packages)):
            raise InputError(
                f"{name} cannot be installed for {resolver.link.target.name}.",
                f"Install it there, and run: ckflow detect {name} -t {resolver.link.target.name} --path DIR",
            )
    envs = []
    for values in itertools.product(*axes.values()):
        given = dict(zip(axes, values, strict=True))
        for each in packages:
            envs += resolver.install(each, _config(each, given))
    return envs


def _install_source(resolver: Resolver, source: Env) -> Env:
    agree_to_build(resolver, source)
    return build_env(resolver, source, resolver.resolve(Requirement(("compiler", "lang-c"))))


def _config(package: Package, given: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """The package's default variant, with those of the given values that are its own choices."""
    config = next(package.configs())
    for key in given.keys() & package.choices.keys():
        config[key] = given[key]
    return config
