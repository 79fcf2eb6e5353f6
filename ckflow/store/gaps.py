"""What an experiment lacks of the remotes that it was pulled from, so that a part never passes for the whole."""

from pathlib import Path

import msgspec

from ckflow.util.errors import InputError
from ckflow.util.files import write_atomically
from ckflow.util.notices import count
from ckflow.util.privacy import public_text

_FILE = ".not-pulled"


class Gap(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file of points that a remote had at the last pull, and whose points the experiment lacks."""

    commit: str
    points: int
    #: Whether a pull wanted it, and then found it damaged or was stopped.
    has_failed: bool = False


#: By the remote, and then by the file's name.
Gaps = dict[str, dict[str, Gap]]


def read_gaps(folder: Path) -> Gaps:
    """The gaps of the experiment in a folder."""
    path = folder / _FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Gaps)
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged: {error}.", "Delete it, and pull the experiment again.") from None


def write_gaps(folder: Path, gaps: Gaps) -> None:
    """Record an experiment's gaps. One that has none has no such file."""
    gaps = {remote: files for remote, files in gaps.items() if files}
    if not gaps:
        (folder / _FILE).unlink(missing_ok=True)
    elif gaps != read_gaps(folder):
        write_atomically(folder / _FILE, msgspec.json.encode(gaps))


def add_gaps(folder: Path, more: Gaps) -> None:
    """Record that a copy lacks what its original lacks. A copy may be published, so remotes get their public names."""
    gaps = read_gaps(folder)
    for remote, files in more.items():
        known = {name for own in gaps.values() for name in own}
        gaps.setdefault(public_text(remote), {}).update({name: files[name] for name in files if name not in known})
    write_gaps(folder, gaps)


def refuse_part(folder: Path, destination: str, other_way: str) -> None:
    """Raise InputError if an experiment has gaps, for a destination that cannot record them."""
    if notes := gap_notes(folder):
        raise InputError(
            f"only a part of {folder.name} is here, and in {destination} it would look whole.",
            "\n".join([*notes, other_way]),
        )


def failed_files(folder: Path) -> list[str]:
    """The files of remotes that a pull wanted for an experiment, and did not get."""
    failed = []
    for remote, files in read_gaps(folder).items():
        place = f"{public_text(remote)} ({_if_deleted(folder)})"
        failed += [f"{name} of {place}" for name, gap in files.items() if gap.has_failed]
    return sorted(failed)


def _if_deleted(folder: Path) -> str:
    """A pull that spells the remote otherwise cannot tell a deleted file from another remote's, so its gap stays."""
    return f"if the remote no longer has it, pull with this spelling of the remote, or delete {folder / _FILE} and pull"


def gap_notes(folder: Path, commit: str = "") -> list[str]:
    """A note for each remote of which an experiment holds only a part, or only a part of one commit's points."""
    notes = []
    for remote, files in read_gaps(folder).items():
        gaps = [gap for gap in files.values() if not commit or gap.commit == commit]
        if not gaps:
            continue
        points = sum(gap.points for gap in gaps)
        commits = {gap.commit for gap in gaps if gap.commit and gap.points}
        lacking = f"up to {count(points, 'point')}" if points else "the list of some superseded points"
        if commits:
            lacking += f" of {count(len(commits), 'commit')}"
        advice = "For the whole, pull it without --last or --commits."
        if any(gap.has_failed for gap in gaps):
            advice = "A pull was stopped, or met a damaged file. Pull it again."
        notes.append(f"{folder.name} was pulled only in part from {public_text(remote)}: it lacks {lacking}. {advice}")
    return notes
