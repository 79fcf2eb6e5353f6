"""Building a dependency that was found as source, for one target."""

import collections
import os
import re
import secrets
import select
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.deps.detection import find_envs
from ckflow.deps.env import Env, shell_text
from ckflow.deps.resolver import Resolver
from ckflow.deps.search import TOOL_TIMEOUT_S, Search
from ckflow.schema.requirement import Requirement
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log, without_colour
from ckflow.util.progress import Step, step

#: A build that prints nothing for this long has hung.
TIMEOUT_S = 1800
_C, _CXX = Requirement(("compiler", "lang-c")), Requirement(("compiler", "lang-cpp"))
#: How far CMake's make files or Ninja have come: [ 45%] or [9/20].
_PROGRESS = re.compile(rb"^\[ *(\d+)(?:%|/(\d+))\]", re.MULTILINE)
_BUILT = "ckflow-built"


def build_env(resolver: Resolver, source: Env, compiler: Env | None = None) -> Env:
    """The env of what a source's script builds. `compiler` is that of the program that uses it, if it has one."""
    key = (source.name, source.fingerprint, compiler.fingerprint if compiler else "")
    if key not in resolver.built:
        package = resolver.packages.get(source.package)
        if package and package.where == "both":
            resolver.built[key] = _build_shared_library(resolver, source, compiler)
        else:
            builder, folder = _build(resolver, source, [compiler or resolver.resolve(_C)], {})
            resolver.built[key] = msgspec.structs.replace(source, path=folder, target=builder.target.name, build="")
    return resolver.built[key]


def _build_shared_library(resolver: Resolver, source: Env, compiler: Env | None) -> Env:
    """It is made for this target's CPU, so it does not join the registry, where any target could take it."""
    link = resolver.link
    compilers = _compiler_pair(resolver, compiler)
    is_cross = compilers[0].target != link.target.name or f"for-{link.native_abi}" not in compilers[0].tags
    variables = {"TARGET_ABI": link.abi, "TARGET_CPU_FLAGS": _cpu_flags(link), "IS_CROSS": "1" if is_cross else ""}
    builder, folder = _build(resolver, source, compilers, variables)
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

    candidates = resolver.matches(_CXX)
    if preferred:
        candidates = sorted(candidates, key=lambda env: kind(env) != kind(preferred))
    resolver.matches(_C)
    for cxx in candidates:
        for env in resolver.registry.all():
            if _C.accepts(env.tags, env.version) and kind(env) == kind(cxx):
                return [cxx, env]
    raise CkflowError(f"found no C compiler that belongs to {candidates[0].name}.", "Try: ckflow detect compiler")


def _cpu_flags(link: Link) -> str:
    """The features that every core has. None are known of a CPU that a launcher emulates."""
    if link.abi != link.native_abi:
        return ""
    path = f"{link.target.sysroot.rstrip('/')}/proc/cpuinfo"
    said = link.transport.run(f"cat {quote(path)}", TOOL_TIMEOUT_S).stdout
    cores = [set(line.split()) for line in re.findall(r"^(?:Features|flags)\s*:(.*)$", said, re.MULTILINE)]
    return " ".join(sorted(set.intersection(*cores))) if cores else ""


def _build(resolver: Resolver, source: Env, compilers: Sequence[Env], variables: Mapping[str, str]) -> tuple[Link, str]:
    """The machine that has built it, and the folder there. It is built once for each compiler and variables."""
    builder = resolver.link if compilers[0].target == resolver.link.target.name else resolver.host
    key = hash_of(source.fingerprint, *(env.fingerprint for env in compilers), *variables.values())
    folder = f"{builder.file_cache.root}/builds/env-{key}"
    if builder.file_cache.has(folder):
        return builder, folder
    if not _is_agreed(resolver, source):
        _ask(resolver, source)
    log.info("building %s with %s", source.name, compilers[0].name)
    exported = {**variables, "SOURCE": _send(source, builder), "PREFIX": f"{folder}.{secrets.token_hex(4)}"}
    script = f"unset CC CXX\n{shell_text(compilers)}"
    script += "".join(f"export {name}={quote(value)}\n" for name, value in exported.items())
    script += (
        'mkdir -p "$PREFIX" && cd "$PREFIX" || exit\n'
        f'sh -c {quote(source.build)} && {{ test -e {quote(folder)} || mv "$PREFIX" {quote(folder)}; }} && '
        f'echo {_BUILT}\ncd /; rm -rf "$PREFIX"\n'
    )
    with step(f"building {source.name}") as shown:
        said = _follow(script, builder, f"{exported['PREFIX']}.sh", shown)
    if not said.endswith(_BUILT):
        advice = "The disk is full. Free ckflow's share: ckflow clean [-t TARGET]" if "No space left" in said else ""
        raise CkflowError(f"cannot build {source.name} with {compilers[0].name}: {said[-1000:]}", advice)
    return builder, folder


def _send(source: Env, builder: Link) -> str:
    """The source's folder on the machine that builds."""
    if "source_parts" not in source.data:
        return builder.file_cache.send(Path(source.path))
    folder = Path(source.path).parent
    files = {}
    for part in source.data["source_parts"]:
        for path in [folder / part, *sorted((folder / part).rglob("*"))]:
            if path.is_file():
                files[str(path.relative_to(folder))] = path
    return builder.file_cache.send_tree(files)


def _follow(script: str, builder: Link, path: str, shown: Step) -> str:
    """Run a script from a file of that path, show how far it has come, and give the end of what it printed."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(os.fsencode(script))
        builder.transport.put(Path(file.name), path)
    blocks: collections.deque[bytes] = collections.deque(maxlen=100)
    # If ckflow is interrupted, the build ends when it next prints to the closed pipe.
    with builder.transport.start(f"sh {quote(path)} </dev/null 2>&1; rm -f {quote(path)}") as process:
        assert process.stdout
        try:
            while select.select([process.stdout], [], [], TIMEOUT_S)[0]:
                block = os.read(process.stdout.fileno(), 1 << 16)
                if not block:
                    return without_colour(b"".join(blocks).decode(errors="replace")).strip()
                blocks.append(block)
                for done, total in _PROGRESS.findall(block)[-1:]:
                    shown.say(f"{100 * int(done) // max(int(total or 100), 1)}%")
        finally:
            process.kill()
    return f"it printed nothing for {TIMEOUT_S} s"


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
