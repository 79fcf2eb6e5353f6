"""What `ckflow detect` and `ckflow install` ask for: all that some tags could mean, and a package's variants."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ckflow.deps.env import Env
from ckflow.deps.package import Package, find_package
from ckflow.deps.resolver import Resolver
from ckflow.schema.choices import find_choice
from ckflow.schema.requirement import Requirement
from ckflow.schema.values import Scalar
from ckflow.util.errors import CkflowError, InputError, LinkError, did_you_mean
from ckflow.util.notices import log


def survey(resolver: Resolver, tags: Sequence[str], paths: Sequence[str]) -> list[Env]:
    """A package's name counts as a tag. Finding nothing is an error."""
    is_local = resolver.link.transport.is_local
    if is_local:
        paths = _host_paths(paths)
        for path in paths:
            if not Path(path).exists():
                raise InputError(f"{path} does not exist.")
    packages = [package for package in resolver.packages.values() if package.detects]
    packages = [package for package in packages if {package.name, *package.tags} & set(tags)] or packages
    # What a package depends on may lie in the same folders, so look for that first.
    needed = {tag for package in packages for requirement in package.deps.values() for tag in requirement.tags}
    packages = [
        package for package in resolver.packages.values() if package.detects and needed & set(package.tags)
    ] + packages
    for env in resolver.registry.all():
        if env.target in (resolver.link.target.name, resolver.host.target.name):
            resolver.refresh(env)
    found: list[Env] = []
    for package in {package.name: package for package in packages}.values():
        try:
            found += resolver.detect(package, paths)
            if package.where == "both" and not is_local:
                found += resolver.detect(package, _host_paths(paths), resolver.host)
        except LinkError:
            raise
        except CkflowError as error:
            log.warning("cannot look for %s: %s", package.name, error)
    wanted = Requirement(tuple(tags))
    if matching := [env for env in found if wanted.accepts((env.package, *env.tags), "")]:
        return matching
    advice = [package.help for package in packages if package.help and {package.name, *package.tags} & set(tags)]
    if not any({package.name, *package.tags} & set(tags) for package in packages) and len(tags) == 1:
        advice += filter(None, [did_you_mean(tags[0], resolver.packages).strip()])
    raise CkflowError(
        f"found no {str(wanted) or 'dependency'}{' in ' + ', '.join(paths) if paths else ''}.",
        "\n".join(["See what can be found or installed: ckflow show packages", *advice]),
    )


def _host_paths(paths: Sequence[str]) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in paths]


def install_variants(
    resolver: Resolver, name: str, settings: Mapping[str, Sequence[Scalar]], build: Callable[[Env], Env]
) -> list[Env]:
    """Install every combination of the settings, of a package and of those that its `also` lists.

    A name that means a source is given to `build`.
    """
    if name not in resolver.packages and not settings:
        for env in resolver.registry.all():
            if env.name == name and env.build:
                return [build(source) for source in resolver.refresh(env)]
    package = find_package(resolver.packages, name)
    axes = {}
    for key, values in settings.items():
        axes[key] = find_choice(package.choices, key, name, "ckflow show packages").expand(values)
    packages = [package]
    if package.install:
        packages += [find_package(resolver.packages, other) for other in package.install.also]
        if not package.installs_for_target and not any(map(resolver.can_install, packages)):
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


def _config(package: Package, given: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """The package's default variant, with those of the given values that are its own choices."""
    config = next(package.configs())
    for key in given.keys() & package.choices.keys():
        config[key] = given[key]
    return config
