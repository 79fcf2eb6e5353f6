"""Building small tools for a target: the stopwatch, the OpenCL runner, and those that hooks ask for."""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import join, quote

from ckflow.deps.env import Env, shell_text
from ckflow.schema.requirement import Requirement
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.progress import step

C_COMPILER = Requirement(("compiler", "lang-c"))
CXX_COMPILER = Requirement(("compiler", "lang-cpp"))
BUILD_TIMEOUT_S = 1800
_C_FLAGS = ["-std=gnu11", "-O2"]
#: The C side of --duration, for any program.
KEEP_GOING_HEADER = Path(__file__).parents[1] / "board" / "keep_going.h"
_OLD_GLIBC_HEADER = Path(__file__).parents[1] / "opencl" / "runner" / "old_glibc.h"
_FOR_OLD_GLIBC = ["-DFOR_OLD_GLIBC", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-U_TIME_BITS",
                  "-Wl,--wrap=__libc_start_main", "-Wl,--no-as-needed", "-l:libdl.so.2"]  # fmt: skip


def is_cross(compiler: Env, link: Link) -> bool:
    """Whether the compiler's C library may differ from the target's."""
    return compiler.target != link.target.name or f"for-{link.native_abi}" not in compiler.tags


def builder_for(compiler: Env | None, link: Link, host: Link) -> Link:
    """The machine that builds with this compiler: the target itself, or the host for a cross-compiler."""
    return link if compiler is None or compiler.target == link.target.name else host


def tool_files(sources: Path) -> dict[str, Path]:
    """What a tool is built from, by name: a folder of C files, and the header that any of them may include."""
    return {path.name: path for path in [*sorted(sources.glob("*.[ch]")), KEEP_GOING_HEADER]}


def build_tool(sources: Path, compiler: Env, link: Link, host: Link, *, loads_libraries: bool = False) -> str:
    """The path, on the target, of the program made from a folder of C files."""
    files = tool_files(sources)
    flags = [*_C_FLAGS, *_link_flags(compiler, link, "OpenCL" if loads_libraries else "")]
    command = f'"$CC" *.c {join(flags)}'
    # A board may lack the memory for several compilers.
    if builder_for(compiler, link, host).transport.is_local:
        command = _in_parallel([name for name in files if name.endswith(".c")], flags)
    return _build(sources.name, files, command, compiler, link, host)


def _in_parallel(sources: Sequence[str], flags: Sequence[str]) -> str:
    """A command that compiles the files side by side, and links them. It lacks only -o."""
    compiling = [flag for flag in flags if not flag.startswith(("-l", "-Wl,", "-static"))]
    return (
        "objects=$(mktemp -d) || exit; trap 'rm -rf \"$objects\"' EXIT\n"
        f'for file in {join(sources)}; do "$CC" -c "$file" {join(compiling)} -o "$objects/$file.o" & done; wait\n'
        f'for file in {join(sources)}; do test -e "$objects/$file.o" || exit; done\n'
        f'"$CC" "$objects"/*.o {join(flags)}'
    )


def is_cpp(sources: Sequence[Path]) -> bool:
    """Whether a tool with these sources needs a C++ compiler."""
    return any(path.suffix == ".cpp" for path in sources)


def build_hook_tool(
    name: str, sources: Sequence[Path], flags: Sequence[str], compiler: Env, link: Link, host: Link
) -> str:
    """The path, on the target, of a program made from C and C++ files. It is dynamic, so it may load libraries."""
    files = {path.name: path for path in sources}
    link_flags = _link_flags(compiler, link, name)
    if is_cpp(sources):
        # C++ needs the compiler's own libstdc++, so asking for old versions of glibc's symbols would not help.
        c_words = []
        for file in files:
            if file.endswith(".c"):
                c_words += ["-x", "c", file, "-x", "none"]  # g++ holds to -x c for only one file
        command = f'"$CXX" -O2 {join(c_words)} *.cpp {join(flags)} -ldl'
    else:
        if link_flags == _FOR_OLD_GLIBC:
            files[_OLD_GLIBC_HEADER.name] = _OLD_GLIBC_HEADER
            link_flags = [*link_flags, "-include", _OLD_GLIBC_HEADER.name]
        command = f'"$CC" *.c {join([*_C_FLAGS, *flags, *link_flags])}'
    return _build(name, files, command, compiler, link, host)


def build_plain_tool(name: str, sources: Sequence[Path], compiler: Env, link: Link, host: Link) -> str:
    """The path, on the target, of a program made from C files. It loads no library, so it runs with any C library."""
    command = f'"$CC" *.c {join([*_C_FLAGS, *_link_flags(compiler, link, "")])}'
    return _build(name, {path.name: path for path in sources}, command, compiler, link, host)


def _build(title: str, files: Mapping[str, Path], command: str, compiler: Env, link: Link, host: Link) -> str:
    """Run a compiler's command, which lacks only -o, among the files, unless the target has its result."""
    key = hash_of({name: hash_file(path) for name, path in files.items()}, command, compiler.fingerprint)
    name = f"tools/{title}-{key}"
    tool = f"{link.file_cache.root}/{name}"
    if link.file_cache.has(tool):
        return tool
    # Targets on this machine share one build, whatever their folders.
    builder = host if link.transport.is_local and not link.plugins else builder_for(compiler, link, host)
    built = f"{builder.file_cache.root}/{name}"
    if not builder.file_cache.has(built):
        partial = quote(f"{built}.{secrets.token_hex(4)}")
        with step(f"building ckflow's {title}"):
            builder.file_cache.must(
                f"mkdir -p {quote(builder.file_cache.root)}/tools && "
                f"cd {quote(builder.file_cache.send_tree(files))} || exit\n"
                f"{shell_text([compiler])}{command} -o {partial} && mv {partial} {quote(built)}",
                f"build ckflow's {title} with {compiler.name}",
                BUILD_TIMEOUT_S,
            )
    if built != tool or (not link.transport.is_local and builder is not link):
        partial = f"{tool}.{secrets.token_hex(4)}"
        link.transport.put(Path(built), partial)
        link.file_cache.must(f"chmod 755 {quote(partial)} && mv {quote(partial)} {quote(tool)}", f"send {title}")
    return tool


def _link_flags(compiler: Env, link: Link, loader: str) -> list[str]:
    """`loader` names what loads libraries, for an error. It is empty for a tool that loads none."""
    if "android" in compiler.tags or not is_cross(compiler, link):
        return ["-ldl"] if loader else []
    if not loader:
        return ["-static"]
    if link.is_android:
        raise CkflowError(
            f"{loader} on {link.target.name} needs the Android NDK's compiler.",
            "Point at yours: ckflow detect compiler --path NDK_FOLDER",
        )
    return _FOR_OLD_GLIBC
