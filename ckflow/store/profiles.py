"""The profiles that are kept with points. A point lists them by kind, and its experiment holds their contents."""

import gzip
import io
import zlib

import msgspec
from msgspec.structs import replace

from ckflow.schema.point import Point
from ckflow.schema.profile import Profile
from ckflow.store.contents import ContentStore
from ckflow.util.errors import InputError
from ckflow.util.privacy import known_secrets, public_text

#: For one profile, as JSON.
MAX_PROFILE_BYTES = 64 << 20
_MEASURE_AGAIN = "Import an archive that holds it (a .json export does not), or measure the point again."


def add_profile(contents: ContentStore, profile: Profile) -> str:
    """Store a profile without secrets or the home folder, and give its hash. Refuses one that would not open."""
    frames = [
        replace(frame, name=public_text(frame.name), module=public_text(frame.module)) for frame in profile.frames
    ]
    public = replace(profile, frames=frames, warnings=[public_text(warning) for warning in profile.warnings])
    text = msgspec.json.encode(known_secrets().masked(public))
    try:
        _decode(text)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"the {profile.kind} profile cannot be kept: {error}.") from None
    return contents.add(gzip.compress(text, mtime=0))


def read_profile(contents: ContentStore, point: Point, kind: str) -> Profile:
    """One of the profiles in `point.source.profiles`. It may be a stranger's, so it is checked."""
    about = f"the {kind} profile of {point.uid[:8]}"
    packed = contents.path(point.source.profiles[kind], about, _MEASURE_AGAIN).read_bytes()
    try:
        return _decode(gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_PROFILE_BYTES + 1))
    except (OSError, EOFError, ValueError, zlib.error, msgspec.DecodeError) as error:
        raise InputError(f"{about} cannot be read: {error}.", _MEASURE_AGAIN) from None


def _decode(text: bytes) -> Profile:
    if len(text) > MAX_PROFILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_PROFILE_BYTES >> 20} MB")
    profile = msgspec.json.decode(text, type=Profile)
    _check_places(profile)
    return profile


def _check_places(profile: Profile) -> None:
    if not profile.rounds:
        raise ValueError("it has no rounds")
    for stack in profile.stacks:
        if not stack or max(stack) >= len(profile.frames):
            raise ValueError("a stack is empty, or names a frame that it lacks")
    for times in profile.rounds:
        if max(times, default=-1) >= len(profile.stacks):
            raise ValueError("a round names a stack that it lacks")
