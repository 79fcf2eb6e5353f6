"""Where earlier releases kept winners. The hashes here describe files on users' disks: never change them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ckflow.compat.imports import moved_library_imports
from ckflow.schema.values import Config, Scalar
from ckflow.util.files import slug
from ckflow.util.hashing import hash_file, hash_of


@dataclass(frozen=True)
class ReleasedKey:
    """What an earlier release stored a program's winners under."""

    #: The hash of the .cl files, which is part of the folder's name.
    kernel_hash: str
    #: What a winner may hold as its `code`, the hash of the other sources. Release 6c81801 left it empty.
    codes: tuple[str, ...] = ("",)
    #: Choices that 6c81801 lacked, each with the value that means what it did.
    later_choices: Mapping[str, Scalar] = field(default_factory=dict)

    def problem(self, problem: Config) -> dict[str, Scalar]:
        """A problem as the release stated it. One that it could not state keeps what makes it differ."""
        return {name: value for name, value in problem.items() if (name, value) not in self.later_choices.items()}

    def path(self, folder_of: Callable[[str], Path], program: str, problem: Config) -> Path:
        """Where the release kept a problem's winner. `folder_of` gives the folder for a key."""
        return folder_of(self.kernel_hash) / f"{slug(program)}-{hash_of(self.problem(problem))}.json"

    def applies(self, folder_of: Callable[[str], Path], path: Path, code: str) -> bool:
        """Whether the winner in a file is one that the release stored for this very program."""
        return path.parent == folder_of(self.kernel_hash) and code in self.codes


#: For a program to which no winner of an earlier release applies.
NOT_RELEASED = ReleasedKey("none", codes=())
#: What the knobs of ckflow/nn meant in every release that had no number for that.
RELEASED_LIBRARY_VERSION = 1


@dataclass(frozen=True)
class _Part:
    """A folder of ckflow/nn at 6e145ca: the parts that it imported, and the hashes of its files."""

    imports: str = ""
    kernels: str = ""
    code: str = ""


_GEMM = ReleasedKey("67c96307ea658b97", ("", "b8d27caa3203f272"))
_ACTIVATION = ReleasedKey("8bb17a727bc24987", ("", "a84ec2b33b3318ec"), {"precision": "fp32"})
_CONVOLUTION = ReleasedKey("bacd1c328050d5e9", ("", "f625d6c8d539bee3"), {"precision": "fp32", "depthwise_stride": 0})
#: By name and `settings_version`.
_BUNDLED = {("gemm", 1): _GEMM, ("activation", 1): _ACTIVATION, ("convolution", 1): _CONVOLUTION}
#: 6e145ca kept winners for kernels with these hashes in the folders of 6c81801.
_SAME_FOLDER = {"4d3068d388199e5a": _GEMM, "198b3e858e5a68b8": _ACTIVATION, "7d2e76631e61d103": _CONVOLUTION}
_LIBRARY = {
    "formats": _Part(
        imports="graph",
        code="211b5a8d4f81b4b3 25ca5ed0ade0e267 32d2e417d56790b6 3543fddea68dd445 77987c0346c8b516 "
        "b28e1e0acd57d1fa bea243e5db1a8c4d e94673edcb4ac07b f86f8feb68c28120",
    ),
    "graph": _Part(
        code="0dce8bab402f3c6a 8db80bf013b71507 9d448f4c2080d8c2",
    ),
    "inference": _Part(
        imports="formats graph network runtimes tasks",
        code="14f162339df502b2 2835bdec3d2a26bc 630422c89777d2da 76718e2c2bc1c1f7 8d2c2540f4dd2782 c844a9f15c60e012",
    ),
    "kernels": _Part(
        kernels="5b1dddd37618ce0c 5f32b2d47c12407d 7fe6d54c303b0db6 8c835a454b0e263c 9af90472ce68c4c9 "
        "a8631e137618349e d825ed7ff481ff80 edc4bf3f22c0f2c3 ee4a1981ac719a59 ef1602e7dd37d559",
        code="23d06c4b46ca4c8b 3df7e2c76f875cf2 47f88cb5df0dcd67 7d1b64dff70d1c20 c2d1820c8b79f0ab "
        "c5aca1d6f084dae3 dda28746a68b1ea6 f5db177bfa31cc76",
    ),
    "mobilenets": _Part(
        imports="formats graph tasks",
        code="12ae603c40e0ef6e 5ec2b2f1447e0052 6d9350b6582ee609 8d8b503819589195",
    ),
    "network": _Part(
        imports="graph kernels",
        kernels="024ed893e78e6147 a8cc649709eaf5ee d9508375f6a2d776 fe9c5e7b1fac0751",
        code="494efab79957cba4 53eb7fdc74c48ff9 6cc1177fa23f941c 769a114194ea6663 7d999abcc52b0f63 "
        "8be0a886fa303179 924becd58d9adbe6 c89e1170700985bd e9b3b6b4831400bf",
    ),
    "runtimes": _Part(
        imports="formats graph kernels network",
        kernels="4fda9fce8732d8e4",
        code="1a6b5350127793eb 2befd11e7f62beda 4548ae0a01625e3b 5a129fe19587c025 5d1b19e9afe5d5dd "
        "7f3c2d6f926171ed 81cfe0f667b8c0cd da49c9ab27ce6dcd e93595702e3c6193 eb50d83fc37a9edc "
        "ef3fa4aa6729da52 f4a1263b99bb451d fa5060c267b8d094",
    ),
    "tasks": _Part(
        imports="formats graph",
        code="0e8f12082e0fda31 1fe215f95f8373ba 3beab1018862217d 46b705dc5b3553ad b2236893330bc479",
    ),
}
_CODE_SUFFIXES = (".py", ".h", ".clh", ".inc", ".c")
_KERNEL_TEXT = re.compile(rb"kernel\s+(void|__attribute__)")
#: The group is the part. It is empty where the text names the library as a whole.
_MENTION = re.compile(r"\bckflow(?:\.nn\b(?:\.(\w+))?|\s+import\b[\w\s,(]*?\bnn\b)")


def released_key(name: str, settings_version: int | None, files: Iterable[Path], folder: Path) -> ReleasedKey:
    """The key that a program had, if its own `files` are as they were then. `folder` is the program's."""
    if settings_version and (name, settings_version) in _BUNDLED:
        return _BUNDLED[name, settings_version]
    kernels, code, has_kernel_text = [], [], False
    parts: set[str] = set()
    for path in files:
        if path.suffix == ".cl":
            kernels.append(hash_file(path))
        elif path.suffix in _CODE_SUFFIXES:
            code.append(hash_file(path))
            has_kernel_text |= bool(_KERNEL_TEXT.search(path.read_bytes()))
        if path.suffix == ".py":
            text = path.read_text("utf-8-sig", "replace")
            parts.update(_MENTION.findall(" ".join([text, *moved_library_imports(text, folder.parent)])))
    for part in _with_their_imports(parts):
        kernels += part.kernels.split()
        code += part.code.split()
    # A winner that does not say what the other sources were cannot be trusted if they hold a kernel.
    codes = (hash_of(sorted(code)),) if has_kernel_text else (hash_of(sorted(code)), "")
    kernel_hash = hash_of(sorted(kernels))
    earlier = _SAME_FOLDER.get(kernel_hash, ReleasedKey(kernel_hash))
    return ReleasedKey(earlier.kernel_hash, codes, earlier.later_choices)


def _with_their_imports(names: set[str]) -> list[_Part]:
    waiting = set(_LIBRARY) if "" in names else names & _LIBRARY.keys()
    reached: dict[str, _Part] = {}
    while waiting:
        name = waiting.pop()
        reached[name] = _LIBRARY[name]
        waiting |= set(reached[name].imports.split()) - reached.keys()
    return list(reached.values())
