"""Asking gcc or clang which optimisation flags it offers, and what code they give."""

import re
from shlex import quote

import msgspec

from ckflow.build.recipes import Recipe
from ckflow.build.tools import is_cross
from ckflow.deps.env import Env
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.compiler_flags import compiler_of, flags_owner
from ckflow.tuning.flags.space import OfferedFlags
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of

_LEVELS = ["-O3", "-O2", "-O1", "-Os"]
#: The flags that most often change a program's speed, the likeliest first. Those of one row exclude each other.
_MAJOR = [
    ["-funroll-loops", "-funroll-all-loops", "-fno-unroll-loops"],
    ["-flto"],
    ["-fno-tree-vectorize", "-ftree-vectorize"],
    ["-fno-tree-slp-vectorize"],
    ["-floop-nest-optimize"],
    ["-finline-limit=1000", "-mllvm -inline-threshold=1000", "-fno-inline-functions"],
    ["-fprefetch-loop-arrays"],
    ["-fno-plt"],
    ["-ftracer"],
    ["-fipa-pta"],
    ["-falign-loops=32", "-falign-loops=64"],
    ["-falign-functions=32", "-falign-functions=64"],
    ["-mprefer-vector-width=512", "-mprefer-vector-width=128"],
    ["-mllvm -force-vector-interleave=4", "-mllvm -force-vector-interleave=1"],
    ["-mllvm -unroll-threshold=1000"],
    ["-mllvm -enable-loopinterchange"],
    ["-fno-jump-tables"],
    ["-fomit-frame-pointer"],
]
#: These may change floating-point results.
_INEXACT = [["-ffast-math", "-funsafe-math-optimizations"], ["-fno-math-errno"], ["-ffp-contract=fast"]]
#: Passes of gcc that no level turns on. Its other such flags change the language or the ABI, or only help to debug.
_OTHER_PASSES = re.compile(r"-f(gcse-.*|ira-.*|live-range-.*|modulo-sched|rename-registers|sched-pressure|web)")
_SAMPLE = "int a[64]; int main(void) { int i; for (i = 0; i < 64; i++) a[i] += i; return a[1]; }"
_TIMEOUT_S = 600


class Offer(msgspec.Struct, frozen=True):
    """A target's compiler, and the flags that a search may give it."""

    compiler: str
    #: What its winners are kept under.
    owner: str
    flags: OfferedFlags


def compiler_offer(bound: BoundProgram, resolved: ResolvedConfig, *, is_checked: bool) -> Offer:
    """A question for a target: which flags does the compiler of this configuration take?"""
    compiler = compiler_of(resolved.setting)
    if compiler is None or resolved.recipe is None:
        raise InputError(
            f"{bound.program.name} names no compiler, so there is none to ask for its flags.",
            "Add deps: {compiler: {tags: [compiler, lang-c]}}",
        )
    is_native = not is_cross(compiler, bound.locked.link)
    flags = offered_flags(compiler, resolved.recipe, is_native=is_native, is_checked=is_checked)
    if not flags.levels:
        raise InputError(
            f"{compiler.name} builds no program without a complaint, so its flags cannot be searched.",
            "Choose another with --dep compiler=NAME, or list flags to try: -s flags=-O2,-O3",
        )
    return Offer(compiler.name, flags_owner(compiler, bound.locked), flags)


def binary_hash(bound: BoundProgram, resolved: ResolvedConfig) -> str:
    """A question for a target: what code does this configuration build? Empty if it fails, or cannot be told."""
    assert bound.builder and resolved.recipe
    return bound.builder.code_hash(resolved.recipe)


def offered_flags(compiler: Env, recipe: Recipe, *, is_native: bool, is_checked: bool) -> OfferedFlags:
    """The flags that a search may give this compiler.

    `is_native` says that it runs on the target itself, and `is_checked` that the program's output is checked.
    """
    rows = [*_INEXACT, *_MAJOR] if is_checked else list(_MAJOR)
    if is_native:
        rows.insert(0, _native_flags(compiler, is_checked=is_checked))
    answer = _ask(compiler, recipe, [*_LEVELS, *(flag for row in rows for flag in row)])
    major = answer.accepted_of(rows)
    taken = {flag for row in major for flag in row}
    minor = [row for row in _passes(answer) if not taken.intersection(row)]
    if minor:  # gcc also lists the passes of other languages
        minor = _ask(compiler, recipe, [flag for row in minor for flag in row]).accepted_of(minor)
    return OfferedFlags([level for level in _LEVELS if level in answer.accepted], major, minor)


def _native_flags(compiler: Env, *, is_checked: bool) -> list[str]:
    if not any(tag.startswith("for-x86") for tag in compiler.tags):
        return ["-mcpu=native", "-march=native"]
    # On x86 this brings fused multiply-adds, which round differently.
    exact = "-march=native -ffp-contract=off"
    return ["-march=native", exact] if is_checked else [exact]


class _Answer(msgspec.Struct):
    """What a compiler says of its flags."""

    accepted: set[str] = set()
    #: For gcc: by level, whether each of its on/off flags is on.
    states: dict[str, dict[str, bool]] = {}

    def accepted_of(self, rows: list[list[str]]) -> list[list[str]]:
        """The rows with only their accepted flags, if they have any."""
        kept = []
        for row in rows:
            if flags := [flag for flag in row if flag in self.accepted]:
                kept.append(flags)
        return kept


def _passes(answer: _Answer) -> list[list[str]]:
    """A flag for each pass that may be turned off, or on, without changing what a valid program means."""
    low, usual, high = (answer.states.get(level, {}) for level in ("-O1", "-O2", "-O3"))
    rows = []
    for flag, is_on in high.items():
        negated = f"-fno-{flag.removeprefix('-f')}"
        if is_on and not usual.get(flag):
            rows.append([negated, flag])
        elif is_on and not low.get(flag):
            rows.append([negated])
        elif not is_on and _OTHER_PASSES.fullmatch(flag):
            rows.append([flag])
    return rows


def _ask(compiler: Env, recipe: Recipe, flags: list[str]) -> _Answer:
    """A flag is accepted if a small program builds with it in silence: clang only warns of those that it ignores."""
    tool = quote(compiler.path)
    language = "c++" if "lang-cpp" in compiler.tags else "c"
    script = f"echo {quote(_SAMPLE)} > sample\n"
    script += f'try() {{ {tool} -O2 $1 -x {language} sample -o built 2> said && [ ! -s said ] && echo "takes $1"; }}\n'
    script += "".join(f"try {quote(flag)}\n" for flag in flags)
    if "gcc" in compiler.tags:
        script += f'for level in -O1 -O2 -O3; do echo "level $level"; {tool} $level -Q --help=optimizers; done\n'
    cache = recipe.builder.file_cache
    kept = quote(f"{cache.root}/probes/flags-{hash_of(compiler.fingerprint, script)}")
    said = cache.must(
        f"[ -s {kept} ] && exec cat {kept}\n{recipe.setup}export LC_ALL=C\n"
        f"mkdir -p {kept}.$$ && cd {kept}.$$ || exit\n{{\n{script}}} > answer\n"
        f"cat answer; grep -q '^takes' answer && mv answer {kept}; cd .. && rm -r {kept}.$$",
        f"ask {compiler.name} for its flags",
        _TIMEOUT_S,
    )
    return _read_answer(said)


def _read_answer(said: str) -> _Answer:
    answer = _Answer()
    states: dict[str, bool] = {}
    for line in said.splitlines():
        if line.startswith("takes "):
            answer.accepted.add(line.removeprefix("takes "))
        elif line.startswith("level "):
            states = answer.states.setdefault(line.removeprefix("level "), {})
        elif match := re.fullmatch(r"\s+(-f[\w-]+)\s+\[(enabled|disabled)\]", line):
            states[match[1]] = match[2] == "enabled"
    return answer
