"""Choosing an env for a requirement: from the registry, else by detection, else by installing."""

import functools
import os
import platform
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.deps.detection import detect_package
from ckflow.deps.env import Env
from ckflow.deps.install import install_files, installed_folders
from ckflow.deps.libraries import c_library
from ckflow.deps.package import Package, all_packages, detector_hash, find_package
from ckflow.deps.registry import Registry, stamp
from ckflow.deps.search import Search
from ckflow.schema.requirement import Requirement, version_of
from ckflow.schema.templates import fill
from ckflow.schema.values import Config, as_text
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError, InputError, LinkError
from ckflow.util.notices import log
from ckflow.util.progress import step
from ckflow.util.workspace import Workspace

#: Asked before each download, with a description of it.
Consent = Callable[[str], bool]


def refuse(_download: str) -> bool:
    """The answer to a request for a download when nobody can be asked: no."""
    return False


def _refuse_off_linux(tags: Sequence[str]) -> None:
    """The compilers that ckflow could install on another system make nothing that it can measure."""
    system = platform.system()
    if "compiler" in tags and system != "Linux":
        raise CkflowError(
            f"ckflow measures and builds only on Linux and Android, and this machine runs "
            f"{'macOS' if system == 'Darwin' else system}.",
            "From here you can read results, and measure on a Linux board or virtual machine that has gcc or clang: "
            "ckflow add target NAME --ssh USER@HOST\nFor anything else, run ckflow itself on Linux.",
        )


class Resolver:
    """The chooser of envs for one target's requirements. It detects and installs where it must."""

    def __init__(self, workspace: Workspace, link: Link, host: Link, consent: Consent = refuse) -> None:
        self.workspace, self.link, self.host, self.consent = workspace, link, host, consent
        self.packages = all_packages(workspace)
        self.registry = Registry(workspace)
        #: What has been built from source for the target. It is not in the registry.
        self.built: dict[object, Env] = {}
        self._matches: dict[Requirement, list[Env]] = {}
        self._searched: set[tuple[str, str]] = set()
        self._detecting: list[str] = []

    def matches(self, requirement: Requirement) -> list[Env]:
        """The usable envs, best first. Only an optional requirement can have none."""
        if requirement not in self._matches:
            wanted = self._for_target(requirement)
            envs = self._find(wanted)
            if not envs and not wanted.optional:
                try:
                    envs = self._install_for(wanted)
                except CkflowError as error:
                    if not wanted.recommended or isinstance(error, LinkError):
                        raise
                    log.info("going on without it: %s", error)
            self._matches[requirement] = self.loadable(envs, may_be_none=wanted.optional or wanted.recommended)
        return self._matches[requirement]

    def resolve(self, requirement: Requirement) -> Env:
        """The best env for a requirement, which is detected or installed if none is known."""
        return self.matches(requirement)[0]

    def named(self, name: str, requirement: Requirement) -> Env:
        """The env that the user chose, which must still meet the requirement."""
        wanted = self._for_target(requirement)
        env = self._library_release(name, wanted) or self.registry.get(name)
        if not self._suits(env, wanted):
            raise InputError(
                f"the env {name} is not {wanted} for {self.link.target.name}: it has {','.join(env.tags)} "
                f"{env.version} on {env.target}.",
                "See the others: ckflow show env",
            )
        for fresh in self.refresh(env):
            if self._suits(fresh, wanted):
                return self.loadable([fresh])[0]
        raise CkflowError(f"the env {name} is gone from {env.path}.", "Find it again: ckflow detect --path DIR")

    def detect(self, package: Package, paths: Sequence[str] = (), link: Link | None = None) -> list[Env]:
        """Detect a package's envs in `paths` or, with none, in the usual places."""
        link = link or (self.host if package.where == "host" else self.link)
        if package.name in self._detecting:
            raise InputError(f"packages depend on each other in a circle: {' > '.join(self._detecting)}.")
        self._detecting.append(package.name)
        try:
            deps = {}
            for role, need in package.deps.items():
                envs = self.matches(need)
                if envs:
                    deps[role] = envs[0]
            installed = installed_folders(self.workspace, package) if link.transport.is_local else []
            search = Search(link, self.host, paths or installed, not paths, deps, self.resolve)
            with step(f"looking for {package.name}"):
                found = detect_package(package, search, self.registry)
        finally:
            self._detecting.pop()
        self._matches = {need: envs for need, envs in self._matches.items() if envs and not found}
        return found

    def refresh(self, env: Env, *, force: bool = False) -> list[Env]:
        """The env itself or, if its files or its package's have changed, what is there now."""
        link = self.link if env.target == self.link.target.name else self.host
        package = self.packages.get(env.package)
        has_same_detector = not package or env.detector in ("", detector_hash(package))
        if not force and has_same_detector and stamp(env, link.transport) == env.stamp:
            return [env]
        envs = self.detect(package, [env.path], link) if package else []
        if not any(found.path == env.path for found in envs):
            log.warning("the env %s is gone from %s", env.name, env.path)
            self.registry.remove(env.name)
        return envs

    def install(self, package: Package, config: Config) -> list[Env]:
        """Install a variant of a package on the host, and return its envs. A library is the one for the target."""
        _refuse_off_linux(package.tags)
        if not package.install or (package.installs_for_target and self.link.is_android):
            system = " for Android" if package.install else ""
            fix = f"Try: ckflow detect {package.name} --path DIR\n{package.help}"
            raise InputError(f"{package.name} can only be detected{system}.", fix.strip())
        detector = find_package(self.packages, package.install.detected_by or package.name)
        for requirement in [*package.deps.values(), *detector.deps.values()]:
            self.matches(requirement)
        for alone in [True, False] if package.install.try_alone else [False]:
            folder = install_files(self.workspace, package, config, self.link.abi, alone=alone)
            if envs := self.detect(detector, [str(folder)], self.host):
                return self.loadable(envs)
            shutil.rmtree(folder)
        raise CkflowError(f"{package.name} was downloaded, but holds nothing that works here.", package.help)

    def can_install(self, package: Package) -> bool:
        """Whether what the package installs on the host would serve the target."""
        if not package.install:
            return False
        if package.installs_for_target:
            return not self.link.is_android
        return package.where != "target" or self.link.transport.is_local

    def links_to_search(self, package: Package) -> list[Link]:
        """The machines on which a package may find envs for the target, the preferred one first."""
        if package.where == "host":
            return [self.host]
        if package.where == "both" or "compiler" in package.tags:
            return [self.link, self.host]
        return [self.link]

    @functools.cached_property
    def _c_library(self) -> str:
        return c_library(self.link)

    def loadable(self, envs: list[Env], *, may_be_none: bool = False) -> list[Env]:
        """The envs for which the target's C library is new enough."""
        loadable = [env for env in envs if self._has_glibc(env.data.get("glibc", ""))]
        if loadable or may_be_none or not envs:
            return loadable
        has = "musl" if self._c_library == "musl" else f"glibc {self._c_library}"
        env = envs[0]
        fix = f"Update its system, or point at a build for it: ckflow detect {env.package} --path DIR"
        package = self.packages.get(env.package)
        if package and self.can_install(package) and "version" in package.choices:
            fix += f"\nOr try an older release: ckflow install {env.package} -s version=RELEASE{self.target_flag}"
        raise CkflowError(f"{env.name} needs glibc {env.data['glibc']}, and {self.link.target.name} has {has}.", fix)

    def _has_glibc(self, release: str) -> bool:
        if not release or not self._c_library:
            return True
        return version_of(self._c_library) >= version_of(release)

    @property
    def target_flag(self) -> str:
        """What a command in some advice needs to mean this target."""
        name = self.link.target.name
        return "" if name == self.host.target.name else f" -t {quote(name)}"

    def _library_release(self, name: str, wanted: Requirement) -> Env | None:
        """The target's build of the library that a name such as litert-2.4.1 means. It is installed if need be."""
        match = re.fullmatch(r"(.+)-(\d+(?:\.\d+)*)", name)
        if not match or match[1] not in wanted.tags:
            return None
        libraries = [package for package in self.packages.values() if package.where == "both"]
        if not any(package.serves(wanted) and match[1] in package.tags for package in libraries):
            return None
        if any(env.name == name for env in self._registered(wanted)) or not wanted.accepts(wanted.tags, match[2]):
            return None
        return self.resolve(Requirement(wanted.tags, match[2]))

    def _for_target(self, requirement: Requirement) -> Requirement:
        if "compiler" not in requirement.tags or any(tag.startswith("for-") for tag in requirement.tags):
            return requirement
        return msgspec.structs.replace(requirement, tags=(*requirement.tags, f"for-{self.link.abi}"))

    def _suits(self, env: Env, wanted: Requirement) -> bool:
        package = self.packages.get(env.package)
        if package and not package.serves(wanted):
            return False
        if package and package.where == "both" and not env.build and not self.is_built_for_target(env):
            return False
        travels = "compiler" in env.tags or (package is not None and package.where != "target")
        reachable = env.target == self.link.target.name or (travels and env.target == self.host.target.name)
        return (
            reachable and wanted.accepts(env.tags, env.version) and ("android" not in env.tags or self.link.is_android)
        )

    def is_built_for_target(self, env: Env) -> bool:
        """Whether a library is for the target's architecture and system."""
        return f"for-{self.link.abi}" in env.tags and ("android" in env.tags) == self.link.is_android

    def _find(self, wanted: Requirement) -> list[Env]:
        serving = [package for package in self.packages.values() if package.serves(wanted)]
        detectors = [package for package in serving if package.detects and set(package.tags) & set(wanted.tags)]
        preferred = [env.name for package in detectors for env in self._named_by_variable(package, wanted)]
        for env in self.registry.all():
            if self._suits(env, wanted):
                self.refresh(env)
        for package in detectors:
            if package.required_tag and not set(wanted.tags) & (set(package.tags) - {package.required_tag}):
                continue
            for link in self.links_to_search(package):
                if any(env.target == link.target.name for env in self._registered(wanted)):
                    break
                if (package.name, link.target.name) not in self._searched:
                    self.detect(package, link=link)
                    self._searched.add((package.name, link.target.name))
        return sorted(
            self._registered(wanted),
            key=lambda env: (
                env.target == self.link.target.name, env.name in preferred, env.priority, version_of(env.version),
            ),
            reverse=True,
        )  # fmt: skip

    def _registered(self, wanted: Requirement) -> list[Env]:
        return [env for env in self.registry.all() if self._suits(env, wanted)]

    def _named_by_variable(self, package: Package, wanted: Requirement) -> list[Env]:
        envs = []
        for tag, variable in package.chosen_by.items():
            if tag in wanted.tags and (command := os.environ.get(variable)):
                if not (path := shutil.which(command)):
                    raise InputError(f"{variable}={command!r} names no program.", "Name one alone, with no flags.")
                real = Path(path).resolve()
                if not any(Path(env.path).resolve() == real for env in self.registry.all()):
                    self.detect(package, link=self.host)
                envs += [env for env in self.registry.all() if Path(env.path).resolve() == real]
        return envs

    def _install_for(self, wanted: Requirement) -> list[Env]:
        _refuse_off_linux(wanted.tags)
        missing = f"found no {wanted} for {self.link.target.name}."
        serving = [package for package in self.packages.values() if package.serves(wanted)]
        helpful = [package for package in serving if package.help and set(package.tags) >= set(wanted.tags)]
        point = f"point at one: ckflow detect {helpful[0].name if helpful else wanted.tags[0]} --path DIR"
        if "for-armhf" in wanted.tags:
            point += " (Debian has gcc-arm-linux-gnueabihf)"
        elif {"for-armv6", "for-armv5"} & set(wanted.tags):
            point += f"\nOr install gcc on {self.link.target.name}. Debian's armhf compiler makes code for ARMv7."
        elif not self.link.transport.is_local:
            point += f" [-t {self.link.target.name}]"
        if helpful:
            point += f"\n{helpful[0].help}"
        for package in serving:
            if not package.install or not self.can_install(package):
                continue
            for config in package.configs():
                tags = {fill(tag, {**config, "host": self.host.abi}) for tag in package.tags}
                if not tags >= set(wanted.tags):
                    continue
                if package.installs_for_target and "version" in config and wanted.version[:1].isdigit():
                    config["version"] = wanted.version
                settings = "".join(f" -s {quote(f'{key}={as_text(value)}')}" for key, value in config.items())
                if package.installs_for_target:
                    settings += self.target_flag
                download = package.name
                if package.install.size:
                    download += f" ({package.install.size})"
                if not self.consent(download):
                    raise CkflowError(
                        missing, f"Install it: ckflow install {package.name}{settings} (or add --yes)\nOr {point}"
                    )
                self.install(package, config)
                # Others may find more with what is new. Its own detector has just looked at it.
                detector = package.install.detected_by or package.name
                self._searched &= {(detector, self.host.target.name)}
                if envs := self._find(wanted):
                    return envs
                break
        raise CkflowError(missing, f"See what was found: ckflow show env\nOr {point}")
