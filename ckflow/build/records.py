"""The cache's records of builds. A recipe has one for each state of the files and variables that its builds read."""

import tempfile
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.build.libraries import Library
from ckflow.model.hashing import hash_of
from ckflow.model.reads import Reads
from ckflow.transport.link import Link


class BuildRecord(msgspec.Struct, frozen=True):
    """One build, and what it read."""

    reads: Reads
    #: Within the recipe's folder. Empty if the build failed.
    name: str = ""
    seconds: float = 0
    binary_bytes: int = 0
    #: What a build for a board loads from outside its folder, by name.
    libraries: dict[str, Library] = {}

    @property
    def digest(self) -> str:
        return hash_of(self.reads)


def read_records(link: Link, folder: str) -> list[BuildRecord]:
    """The records in a recipe's folder. One that is damaged, or whose build is gone, is passed over."""
    listing = link.transport.run(f'cd {quote(folder)} && ls && for f in *.json; do cat "$f"; echo; done').stdout
    lines = listing.splitlines()
    records = []
    for line in lines:
        try:
            record = msgspec.json.decode(line, type=BuildRecord)
        except msgspec.DecodeError:
            continue
        if not record.name or record.name in lines:
            records.append(record)
    return records


def write_record(link: Link, folder: str, record: BuildRecord) -> None:
    """Store the record of a build in the cache."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(msgspec.json.encode(record))
        link.transport.put(Path(file.name), f"{folder}/{record.digest}.json")
