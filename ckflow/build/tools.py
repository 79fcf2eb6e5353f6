"""Building ckflow's own C tools, the stopwatch and the OpenCL runner, for a target."""

import secrets
from pathlib import Path
from shlex import join, quote

from ckflow.deps.env import Env, shell_text
from ckflow.model.errors import CkflowError
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.requirement import Requirement
from ckflow.transport.link import Link

C_COMPILER = Requirement(("compiler", "lang-c"))
BUILD_TIMEOUT_S = 1800
_FOR_OLD_GLIBC = ["-DFOR_OLD_GLIBC", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-U_TIME_BITS",
                  "-Wl,--wrap=__libc_start_main", "-Wl,--no-as-needed", "-l:libdl.so.2"]  # fmt: skip


def is_cross(compiler: Env, link: Link) -> bool:
    """Whether the compiler's C library may differ from the target's."""
    return compiler.target != link.target.name or f"for-{link.native_abi}" not in compiler.tags


def builder_for(compiler: Env | None, link: Link, host: Link) -> Link:
    """The machine that builds with this compiler: the target itself, or the host for a cross-compiler."""
    return link if compiler is None or compiler.target == link.target.name else host


def build_tool(sources: Path, compiler: Env, link: Link, host: Link, *, loads_libraries: bool = False) -> str:
    """The path, on the target, of the program made from a folder of C files."""
    files = {path.name: path for path in sorted(sources.glob("*.[ch]"))}
    flags = ["-std=gnu11", "-O2", *_link_flags(compiler, link, loads_libraries)]
    key = hash_of({name: hash_file(path) for name, path in files.items()}, flags, compiler.fingerprint)
    name = f"tools/{sources.name}-{key}"
    tool = f"{link.file_cache.root}/{name}"
    if link.file_cache.has(tool):
        return tool
    builder = builder_for(compiler, link, host)
    built = f"{builder.file_cache.root}/{name}"
    if not builder.file_cache.has(built):
        partial = quote(f"{built}.{secrets.token_hex(4)}")
        builder.file_cache.must(
            f"mkdir -p {quote(builder.file_cache.root)}/tools && "
            f"cd {quote(builder.file_cache.send_tree(files))} || exit\n"
            f'{shell_text([compiler])}"$CC" *.c {join(flags)} -o {partial} && mv {partial} {quote(built)}',
            f"build ckflow's {sources.name} with {compiler.name}",
            BUILD_TIMEOUT_S,
        )
    if built != tool or (not link.transport.is_local and builder is not link):
        partial = f"{tool}.{secrets.token_hex(4)}"
        link.transport.put(Path(built), partial)
        link.file_cache.must(f"chmod 755 {quote(partial)} && mv {quote(partial)} {quote(tool)}", f"send {sources.name}")
    return tool


def _link_flags(compiler: Env, link: Link, loads_libraries: bool) -> list[str]:
    if "android" in compiler.tags or not is_cross(compiler, link):
        return ["-ldl"] if loads_libraries else []
    if not loads_libraries:
        return ["-static"]
    if link.is_android:
        raise CkflowError(
            f"OpenCL on {link.target.name} needs the Android NDK's compiler.",
            "Point at yours: ckflow detect compiler --path NDK_FOLDER",
        )
    return _FOR_OLD_GLIBC
