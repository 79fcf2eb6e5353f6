"""Adding winners to a header or a JSON file, without losing those that it has."""

import os
from pathlib import Path

import msgspec
from filelock import FileLock

from ckflow.schema.winner_file import ShippedWinner, WinnerFile
from ckflow.share.winners import header
from ckflow.share.winners.collect import Shipment
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import read_text, write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.notices import count, log
from ckflow.util.workspace import Workspace

HEADER_SUFFIXES = (".h", ".hpp")
_Key = tuple[str, str, str]


def write_winners(shipment: Shipment, path: Path, *, is_named: bool = False) -> None:
    """Add winners to a file, and say what is in doubt. `is_named` says that the user named their problem."""
    is_header = path.suffix.lower() in HEADER_SUFFIXES
    if not is_header and path.suffix.lower() != ".json":
        raise InputError(f"cannot write winners as {path.name}.", "End its name: .h, .hpp or .json")
    for reason in dict.fromkeys(shipment.left_out):
        log.warning("left out: %s", reason)
    new = _by_key(shipment.winners)
    if not new:
        raise CkflowError(f"there is no confirmed winner, so {path} was not written.", "Winners come from tune.")
    real = Path(os.path.realpath(path))  # a link stays one
    # Scripts that tune several devices at once may write one file.
    with FileLock(Workspace.find().cache / "locks" / f"winners-{hash_of(os.fsencode(real).hex())}"):
        earlier = {winner.key: winner for winner in _read(real, is_header=is_header)}
        replaced = [earlier[key] for key in new if key in earlier and earlier[key].point != new[key].point]
        for old in replaced:
            if old.inputs != new[old.key].inputs and not is_named:
                raise InputError(
                    f"{path} has a winner for {old.title} with other arguments: {old.inputs}.",
                    f'To keep both, give this one a name: problem="NAME". To replace it: problem={old.problem!r}',
                )
        whole = WinnerFile("ckflow-winners 1", [winner for _, winner in sorted((earlier | new).items())])
        content = msgspec.json.format(msgspec.json.encode(whole)) + b"\n"
        write_atomically(real, header.render(whole, path.stem).encode() if is_header else content)
    for old in replaced:
        log.info("replaced the earlier winner of %s, which was from the driver %s", old.title, old.driver or "-")
    for winner in new.values():
        for note in winner.notes:
            log.warning("%s: %s", winner.title, note)
    log.info("wrote %s to %s, which now has %d", count(len(new), "winner"), path, len(whole.winners))


def _by_key(winners: list[ShippedWinner]) -> dict[_Key, ShippedWinner]:
    found: dict[_Key, ShippedWinner] = {}
    for winner in winners:
        if (other := found.setdefault(winner.key, winner)).point != winner.point:
            raise InputError(
                f"{winner.title} has two winners, {other.point[:8]} and {winner.point[:8]}, and a file holds one.",
                "Pick one, as in: ckflow export NAME --where \"target == 'BOARD'\"",
            )
    return found


def _read(path: Path, *, is_header: bool) -> list[ShippedWinner]:
    text = read_text(path) if path.exists() else ""
    if not text.strip():
        return []
    try:
        winners = msgspec.json.decode(header.stored_json(text) if is_header else text, type=WinnerFile).winners
        if len({winner.key for winner in winners}) < len(winners):
            raise ValueError("it has two winners for one device and problem")
        return winners
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(
            f"cannot add winners to {path}, so it is left as it is: {error}.", "Write to another file, or remove it."
        ) from None
