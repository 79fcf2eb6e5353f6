"""Detecting everything that some tags could mean."""

from collections.abc import Sequence
from pathlib import Path

from ckflow.deps.env import Env
from ckflow.deps.resolver import Resolver
from ckflow.model.errors import CkflowError, InputError, LinkError
from ckflow.model.notices import log
from ckflow.model.requirement import Requirement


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
    raise CkflowError(
        f"found no {str(wanted) or 'dependency'}{' in ' + ', '.join(paths) if paths else ''}.",
        "\n".join(["See what can be found or installed: ckflow show packages", *advice]),
    )


def _host_paths(paths: Sequence[str]) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in paths]
