"""A profile in the file formats that other viewers read."""

import json
from collections import defaultdict
from pathlib import Path

from ckflow.analysis.profiles.labels import labels_of, place_of
from ckflow.analysis.profiles.rounds import mean_times
from ckflow.report.text.table import one_line
from ckflow.schema.profile import Profile
from ckflow.util.errors import InputError
from ckflow.util.files import write_atomically

#: The format requires this very text. Nothing fetches it.
_SPEEDSCOPE_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def write_profile(profile: Profile, title: str, path: Path) -> str:
    """Write a profile in the format that the file's name ends with, and say what was written."""
    ending = path.suffix.lower()
    if ending == ".json":
        text, about = as_speedscope(profile, title), "speedscope's format"
    elif ending in (".folded", ".txt"):
        # Counts are whole numbers, and an iteration may take less than a nanosecond.
        unit, per_ms = ("nanoseconds", 1e6) if profile.per == "run" else ("picoseconds", 1e9)
        text, about = as_folded(profile, per_ms), f"folded stacks, in {unit} for each {profile.per},"
    else:
        raise InputError(
            f"the name {path.name!r} does not say which format to write.",
            "End it with .folded or .txt for folded stacks, or with .json for speedscope.",
        )
    write_atomically(path, text.encode())
    return about


def as_folded(profile: Profile, counts_per_ms: float) -> str:
    """A line for each stack: its frames with semicolons between, and its mean time as a whole number."""
    labels = labels_of(profile.frames)
    # The format has no escapes. Rust's array types, for one, hold semicolons.
    names = {frame: one_line(label).replace(";", ":") for frame, label in labels.items()}
    totals: dict[str, float] = defaultdict(float)
    for stack, ms in mean_times(profile).items():
        totals[";".join(names[frame] for frame in stack)] += ms * counts_per_ms
    return "".join(f"{stack} {round(total)}\n" for stack, total in sorted(totals.items()) if round(total))


def as_speedscope(profile: Profile, title: str) -> str:
    """A sampled profile with one sample for each stack, weighted by its mean time."""
    labels = labels_of(profile.frames)
    frames = []
    for frame in profile.frames:
        frames.append({"name": labels[frame]} | ({"file": place_of(frame)} if place_of(frame) else {}))
    places = {frame: place for place, frame in enumerate(profile.frames)}
    # Sorted, so that stacks that start alike are drawn as one box.
    times = sorted(([places[frame] for frame in stack], ms) for stack, ms in mean_times(profile).items())
    weights = [ms for _, ms in times]
    sampled = {
        "type": "sampled",
        "name": title,
        "unit": "milliseconds",
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [stack for stack, _ in times],
        "weights": weights,
    }
    whole = {"$schema": _SPEEDSCOPE_SCHEMA, "exporter": "ckflow", "name": title}
    return json.dumps(whole | {"shared": {"frames": frames}, "profiles": [sampled]})
