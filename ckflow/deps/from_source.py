"""Building a dependency that was found as source, with the compiler of the program that uses it."""

import secrets
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.deps.env import Env, shell_text
from ckflow.deps.resolver import Resolver
from ckflow.util.errors import CkflowError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.progress import step

TIMEOUT_S = 1800


def build_env(resolver: Resolver, source: Env, compiler: Env) -> Env:
    """The env whose path holds what the source's script built. It is built once for each compiler."""
    builder = resolver.link if compiler.target == resolver.link.target.name else resolver.host
    folder = f"{builder.file_cache.root}/builds/env-{hash_of(source.fingerprint, compiler.fingerprint)}"
    if not builder.file_cache.has(folder):
        if not _is_agreed(resolver, source):
            _ask(resolver, source)
        log.info("building %s with %s", source.name, compiler.name)
        sent = builder.file_cache.send(Path(source.path))
        partial = f"{folder}.{secrets.token_hex(4)}"
        with step(f"building {source.name}"):
            builder.file_cache.must(
                f"{shell_text([compiler])}export SOURCE={quote(sent)} PREFIX={quote(partial)}\n"
                f'unset {"CC" if "lang-cpp" in compiler.tags else "CXX"}; mkdir -p "$PREFIX" && cd "$PREFIX" || exit\n'
                f'sh -c {quote(source.build)} >&2 && {{ test -e {quote(folder)} || mv "$PREFIX" {quote(folder)}; }}\n'
                'code=$?; cd /; rm -rf "$PREFIX"; exit $code',
                f"build {source.name} with {compiler.name}",
                TIMEOUT_S,
            )
    return msgspec.structs.replace(source, path=folder, target=builder.target.name, build="")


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
            f"If you trust it: ckflow install {quote(source.name)} (or add --yes)",
        )
    agree_to_build(resolver, source)
