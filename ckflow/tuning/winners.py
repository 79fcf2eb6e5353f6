"""The settings that `tune` found best, kept for one device, driver and kernel source, or for one compiler."""

import functools
from pathlib import Path

import msgspec

from ckflow.compat.winners import WinnerKey, winner_key
from ckflow.schema.device import Device
from ckflow.schema.values import Config, Scalar
from ckflow.util.files import slug, write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log, warn_once
from ckflow.util.workspace import Workspace


class Winner(msgspec.Struct, frozen=True):
    """The best settings that `tune` found for one problem."""

    program: str
    problem: dict[str, Scalar]
    settings: dict[str, Scalar]
    #: The point that confirmed it.
    uid: str
    #: A hash of the program's other sources, where kernels may be too. Winners from format 1's first release lack it.
    code: str = ""


class Code(msgspec.Struct, frozen=True):
    """A program's Python files and headers."""

    hash: str = ""
    #: Whether they hold the text of a kernel. If so, a winner that does not say what they were cannot be trusted.
    has_kernels: bool = False


_NO_CODE = Code()


class Winners:
    """The stored winners for one device, driver and kernel source."""

    def __init__(self, workspace: Workspace, device: Device, kernel_source: str, code: Code = _NO_CODE) -> None:
        self._code, self._key = code, winner_key(kernel_source)
        owner = hash_of(device.name, device.version, device.driver, device.compute_units, self._key.kernel_hash)
        self.folder = workspace.root / "tuned" / f"{slug(device.name)}-{owner}"

    @functools.cached_property
    def all(self) -> dict[str, Winner]:
        winners = {}
        for path in self.folder.glob("*.json"):
            try:
                winners[path.stem] = msgspec.json.decode(path.read_bytes(), type=Winner)
            except (msgspec.DecodeError, UnicodeError) as error:
                log.warning("skipped: %s is not a tuning result: %s. Tune again.", path, error)
        return winners

    def find(self, program: str, problem: Config) -> Winner | None:
        """The winner for one problem, if one is stored and still applies."""
        winner = self.all.get(self._path(program, problem).stem)
        if winner is None:
            return None
        if winner.code == self._code.hash or not (winner.code or self._code.has_kernels):
            return winner
        warn_once(f"{program} has changed since it was tuned, so its tuned settings are not used. Tune it again.")
        return None

    def set(self, program: str, problem: Config, winner: Winner | None) -> None:
        """Store the winner for one problem. None goes back to the default."""
        path = self._path(program, problem)
        if winner:
            winner = msgspec.structs.replace(winner, code=self._code.hash)
            write_atomically(path, msgspec.json.format(msgspec.json.encode(winner)) + b"\n", durable=True)
            self.all[path.stem] = winner
        else:
            path.unlink(missing_ok=True)
            self.all.pop(path.stem, None)

    def _path(self, program: str, problem: Config) -> Path:
        return self.folder / f"{slug(program)}-{hash_of(self._key.problem(problem))}.json"


class FlagWinners(Winners):
    """The stored compiler flags for one compiler and platform, which `owner` is the hash of."""

    def __init__(self, workspace: Workspace, owner: str, code: Code) -> None:
        self._code, self._key = code, WinnerKey(owner)
        self.folder = workspace.root / "tuned" / f"flags-{owner}"
