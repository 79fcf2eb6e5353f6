"""Cached builds of a program. The key holds only what reaches the compiler, so run-time choices never rebuild."""

import contextlib
import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from filelock import FileLock

from ckflow.board.timing import Job, Stopwatch
from ckflow.build.sources import hash_files
from ckflow.build.tools import BUILD_TIMEOUT_S, builder_for, is_cross
from ckflow.deps.env import Env, shell_text
from ckflow.model.errors import BuildFailed, CkflowError, InputError
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.program import Build, Program
from ckflow.model.templates import fill, fill_command, placeholders
from ckflow.model.values import Config
from ckflow.transport.link import Link

_RECORD = ".ckflow-built"
# The caller's own settings would change the binary without changing its key.
_CLEAN = "unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDLIBS MAKEFLAGS MFLAGS MAKELEVEL\n"


@dataclass(frozen=True)
class Recipe:
    key: str
    flags: list[str]
    binary: str
    words: list[str]
    setup: str
    builder: Link
    #: What a host compiler reads, with each file's hash when the key was made.
    inputs: dict[Path, str]


@dataclass(frozen=True)
class Built:
    #: On the target.
    folder: str
    binary: str
    seconds: float
    binary_bytes: int
    was_cached: bool


class Builder:
    def __init__(self, program: Program, build: Build, files: dict[str, Path], link: Link, host: Link) -> None:
        self.program, self.spec, self.files, self.link, self.host = program, build, files, link, host
        self._recipes: dict[str, Recipe] = {}
        self._failures: dict[str, BuildFailed] = {}

    def recipe(self, config: Config, deps: Mapping[str, Env]) -> Recipe:
        compiler = next((env for env in deps.values() if "compiler" in env.tags), None)
        builder = builder_for(compiler, self.link, self.host)
        values = {**config, **{role: env.path for role, env in deps.items()}, "program_dir": "."}
        flags = [word for flag in self.spec.flags for word in _flag_words(flag, values)]
        static = bool(
            compiler and self.spec.static and is_cross(compiler, self.link) and "android" not in compiler.tags
        )
        setup = _CLEAN + shell_text(
            env for env in deps.values() if builder is self.link or env.target != self.link.target.name
        )
        if self.spec.sources:
            assert compiler
            flags += ["-static"] * static
            words = [compiler.path, *(fill(source, values) for source in self.spec.sources), *flags]
        else:
            words = fill_command(self.spec.command, values)
            setup += f"export CFLAGS={quote(join(flags))} CXXFLAGS={quote(join(flags))}\n" * bool(self.spec.flags)
            setup += "export LDFLAGS=-static\n" * static
        binary = fill(self.spec.binary, values) or ("program" if self.spec.sources else "")
        call = hash_of(words, setup, binary)
        if call not in self._recipes:
            inputs = self._compiler_inputs(words, setup) if self.spec.sources and builder.transport.is_local else {}
            content = list(inputs.values()) or hash_files({n: p for n, p in self.files.items() if n != "program.yaml"})
            # Paths stay out of the key, because it is part of a point's identity.
            anonymous = {**values, **{role: env.fingerprint for role, env in deps.items()}}
            texts = [fill(text, anonymous) for text in (*self.spec.sources, *self.spec.flags)]
            command = self.spec.command and fill_command(self.spec.command, anonymous)
            key = hash_of(content, texts, command, static, binary, [env.fingerprint for env in deps.values()])
            self._recipes[call] = Recipe(key, flags, binary, words, setup, builder, inputs)
        return self._recipes[call]

    def _compiler_inputs(self, words: list[str], setup: str) -> dict[Path, str]:
        """The sources and every header outside the system's, wherever it is, and the libraries named."""
        done = self.host.transport.run(f"cd {quote(str(self.program.folder))} || exit\n{setup}{join(words)} -MM", 120)
        names = [re.sub(r"\\(.)", r"\1", name) for name in re.findall(r"(?:\\.|[^\s\\])+", done.stdout)]
        folders = [word[2:] for word in words if word.startswith("-L")]
        libraries = [f"{folder}/lib{word[2:]}.a" for word in words if word.startswith("-l") for folder in folders]
        paths = [self.program.folder / name for name in [*names, *words[1:], *libraries] if len(name) < 250]
        return {} if done.code else {path: hash_file(path) for path in paths if path.is_file()}

    def build(self, recipe: Recipe, stopwatch: Stopwatch) -> Built:
        if recipe.key in self._failures:
            raise self._failures[recipe.key]
        builder = recipe.builder
        folder = f"{builder.depot.root}/builds/{recipe.key}"
        with FileLock(f"{folder}.lock") if builder.transport.is_local else contextlib.nullcontext():
            record = builder.transport.run(f"cat {quote(folder)}/{_RECORD}").stdout.split()
            was_cached = len(record) == 2
            try:
                seconds, size = record if was_cached else self._make(recipe, folder, stopwatch)
            except BuildFailed as failure:
                self._failures[recipe.key] = failure
                raise
        if builder is not self.link:
            folder = self.link.depot.send(Path(folder))
        return Built(folder, recipe.binary and f"{folder}/{recipe.binary}", float(seconds), int(size), was_cached)

    def _make(self, recipe: Recipe, folder: str, stopwatch: Stopwatch) -> tuple[str, str]:
        depot, binary = recipe.builder.depot, quote(recipe.binary)
        copy = depot.send_tree(self.files)
        # A binary left by the user's own build must not pass for this one's.
        depot.must(
            f'd={quote(folder)}; rm -rf "$d" && mkdir -p "${{d%/*}}" && cp -Rp {quote(copy)} "$d" && cd "$d"'
            + f" && rm -f ./{binary}" * bool(recipe.binary),
            "prepare a build folder",
        )
        words, where = recipe.words, folder
        if self.spec.sources:
            words = [*words, "-o", f"{folder}/{recipe.binary}"]
            # In its own folder a program also finds headers such as ../common/x.h.
            where = str(self.program.folder) if recipe.builder.transport.is_local else folder
        seconds = self._compile(Job(words, where, BUILD_TIMEOUT_S, recipe.setup), recipe.builder, stopwatch)
        if any(hash_file(path) != digest for path, digest in recipe.inputs.items()):
            raise CkflowError(f"the sources of {self.program.name} changed during the run.", "Run it again.")
        size = (
            recipe.builder.transport.run(f"cd {quote(folder)} && wc -c < {binary}").stdout.strip()
            if recipe.binary
            else "0"
        )
        if not size:
            raise BuildFailed(f"the build did not make {recipe.binary}")
        depot.must(f"echo {seconds:.4f} {size} > {quote(folder)}/{_RECORD}", "record a build")
        return f"{seconds:.4f}", size

    def _compile(self, job: Job, builder: Link, stopwatch: Stopwatch) -> float:
        if builder is self.link:
            (run,) = stopwatch.run(job)
            failed, said, seconds = bool(run.failure()), run.log_end, run.wall_s
        else:
            start = time.perf_counter()
            done = builder.transport.run(
                f"cd {quote(job.folder)} || exit\n{job.setup}{join(job.words)} 2>&1", job.timeout_s
            )
            failed, said, seconds = done.code != 0, (done.stdout + done.stderr)[-2000:], time.perf_counter() - start
        # That is no fault of this configuration, so it must not be stored as one.
        if failed and "No space left on device" in said:
            raise CkflowError(
                f"the disk of {builder.target.name} is full.", "Free ckflow's share: ckflow clean [-t TARGET]"
            )
        if failed:
            raise BuildFailed("the build failed", said)
        return seconds


def _flag_words(flag: str, values: Mapping[str, object]) -> list[str]:
    """A choice that stands alone may hold several flags, or none."""
    text = fill(flag, values)
    if not any(flag == f"{{{name}}}" for name in placeholders(flag)) or text.startswith("/"):
        return [text]
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read the flags {text!r}: {str(error).lower()}.") from None
