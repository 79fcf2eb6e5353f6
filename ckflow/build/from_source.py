"""Building a dependency that was found as source, for one target."""

import contextlib
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.board.timing import Job, Run, Stopwatch
from ckflow.build.tools import C_COMPILER, CXX_COMPILER, builder_for, is_cross
from ckflow.deps.detection import find_envs
from ckflow.deps.env import Env, shell_text
from ckflow.deps.resolver import Resolver
from ckflow.deps.search import TOOL_TIMEOUT_S, Search
from ckflow.deps.sources import source_files
from ckflow.transport.base import full_disk
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.progress import step

#: A small board may take hours over a large C++ library.
TIMEOUT_S = 6 * 3600
#: Gives the stopwatch of the machine that builds: the target or the host.
StopwatchOf = Callable[[Link], Stopwatch]


def build_env(resolver: Resolver, source: Env, stopwatch_of: StopwatchOf, compiler: Env | None = None) -> Env:
    """The env of what a source's script builds. `compiler` is that of the program that uses it, if it has one."""
    key = (source.name, source.fingerprint, compiler.fingerprint if compiler else "")
    if key not in resolver.built:
        package = resolver.packages.get(source.package)
        if package and package.where == "both":
            resolver.built[key] = _build_shared_library(resolver, source, stopwatch_of, compiler)
        else:
            builder, folder = _build(resolver, source, stopwatch_of, [compiler or resolver.resolve(C_COMPILER)], {})
            resolver.built[key] = msgspec.structs.replace(source, path=folder, target=builder.target.name, build="")
    return resolver.built[key]


def _build_shared_library(resolver: Resolver, source: Env, stopwatch_of: StopwatchOf, compiler: Env | None) -> Env:
    """It is made for this target's CPU, so it does not join the registry, where any target could take it."""
    link = resolver.link
    compilers = _compiler_pair(resolver, compiler)
    cross = "1" if is_cross(compilers[0], link) else ""
    variables = {"TARGET_ABI": link.abi, "TARGET_CPU_FLAGS": cpu_flags(link), "IS_CROSS": cross}
    builder, folder = _build(resolver, source, stopwatch_of, compilers, variables)
    search = Search(builder, resolver.host, [folder], False, {}, resolver.resolve)
    for built in find_envs(resolver.packages[source.package], search):
        if resolver.is_built_for_target(built):
            facts = {**built.facts, **source.facts, "compiler": compilers[0].name}
            built = msgspec.structs.replace(built, name=source.name, version=source.version, facts=facts)
            return resolver.loadable([built])[0]
    raise CkflowError(f"{source.name} was built, but {folder} holds no library for {link.target.name}.")


def _compiler_pair(resolver: Resolver, preferred: Env | None) -> list[Env]:
    """A C++ compiler, and the C compiler that belongs to it."""

    def kind(env: Env) -> tuple[str, str, object]:
        return env.target, env.version, env.facts.get("triple")

    candidates = resolver.matches(CXX_COMPILER)
    if preferred:
        candidates = sorted(candidates, key=lambda env: kind(env) != kind(preferred))
    resolver.matches(C_COMPILER)
    for cxx in candidates:
        for env in resolver.registry.all():
            if C_COMPILER.accepts(env.tags, env.version) and kind(env) == kind(cxx):
                return [cxx, env]
    raise CkflowError(f"found no C compiler that belongs to {candidates[0].name}.", "Try: ckflow detect compiler")


def cpu_flags(link: Link) -> str:
    """The features that every core has. None are known of a CPU that a launcher emulates."""
    if link.abi != link.native_abi:
        return ""
    path = f"{link.target.sysroot.rstrip('/')}/proc/cpuinfo"
    said = link.transport.run(f"cat {quote(path)}", TOOL_TIMEOUT_S).stdout
    cores = [set(line.split()) for line in re.findall(r"^(?:Features|flags)\s*:(.*)$", said, re.MULTILINE)]
    return " ".join(sorted(set.intersection(*cores))) if cores else ""


def _build(
    resolver: Resolver, source: Env, stopwatch_of: StopwatchOf, compilers: Sequence[Env], variables: Mapping[str, str]
) -> tuple[Link, str]:
    """The machine that has built it, and the folder there. It is built once for each compiler and variables."""
    builder = builder_for(compilers[0], resolver.link, resolver.host)
    key = hash_of(source.fingerprint, *(env.fingerprint for env in compilers), *variables.values())
    folder = f"{builder.file_cache.root}/builds/env-{key}"
    if builder.file_cache.has(folder):
        return builder, folder
    if not _is_agreed(resolver, source):
        _ask(resolver, source)
    log.info("building %s with %s", source.name, compilers[0].name)
    run = _run_script(source, compilers, variables, stopwatch_of(builder), folder)
    if run.failure():
        said = f"it was ended after {TIMEOUT_S / 3600:g} hours" if run.timed_out else run.log_end.strip()[-1000:]
        failure = CkflowError(f"cannot build {source.name} with {compilers[0].name}: {said or run.failure()}")
        raise full_disk(builder.target.name, run.log) or failure
    return builder, folder


def _run_script(
    source: Env, compilers: Sequence[Env], variables: Mapping[str, str], stopwatch: Stopwatch, folder: str
) -> Run:
    """Under the stopwatch, no process of the build outlasts its time limit, or ckflow's hold on the board."""
    builder = stopwatch.link
    prefix = f"{stopwatch.scratch}/env-{secrets.token_hex(4)}"
    exported = {**variables, "SOURCE": _send(source, builder), "PREFIX": prefix}
    setup = f"unset CC CXX\n{shell_text(compilers)}"
    setup += "".join(f"export {name}={quote(value)}\n" for name, value in exported.items())
    builder.file_cache.must(f"mkdir -p {quote(prefix)} {quote(folder.rpartition('/')[0])}", "prepare a build folder")
    try:
        with step(f"building {source.name}"):
            (run,) = stopwatch.run(Job(["sh", "-c", source.build], prefix, TIMEOUT_S, setup))
        if not run.failure():
            builder.file_cache.must(f"test -e {quote(folder)} || mv {quote(prefix)} {quote(folder)}", "keep a build")
    finally:
        with contextlib.suppress(CkflowError):
            builder.transport.run(f"rm -rf {quote(prefix)}")
    return run


def _send(source: Env, builder: Link) -> str:
    """The source's folder on the machine that builds."""
    if "source_parts" not in source.data:
        return builder.file_cache.send(Path(source.path))
    return builder.file_cache.send_tree(source_files(Path(source.path).parent, source.data["source_parts"]))


def agree_to_build(resolver: Resolver, source: Env) -> None:
    """Remember that the user lets this source's script run. An edit to the source needs a new agreement."""
    write_atomically(_agreement(resolver, source), b"")


def _is_agreed(resolver: Resolver, source: Env) -> bool:
    return _agreement(resolver, source).exists()


def _agreement(resolver: Resolver, source: Env) -> Path:
    return resolver.workspace.cache / "installed" / ".agreed" / source.fingerprint


def _ask(resolver: Resolver, source: Env) -> None:
    if not resolver.consent(f"{source.name} (which runs its script in {source.path})"):
        raise CkflowError(
            f"{source.name} must be built, which runs its script in {source.path}.",
            f"If you trust it: ckflow install {quote(source.name)}{resolver.target_flag} (or add --yes)",
        )
    agree_to_build(resolver, source)
