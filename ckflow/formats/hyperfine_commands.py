"""The commands that were given to hyperfine. Its export has only their copies with the parameters filled in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

Parameters = Mapping[str, str]
#: How far each command of a scan has been read.
Positions = tuple[int, ...]


def command_templates(commands: Sequence[str], parameters: Sequence[Parameters]) -> list[str]:
    """Each result's command with {name} placeholders. A second one of the same name and parameters ends in #2."""
    templates = [""] * len(commands)
    for scan in _scans(parameters):
        found = _scan_templates([commands[index] for index in scan], [parameters[index] for index in scan])
        for index, template in zip(scan, found, strict=True):
            templates[index] = template
    seen: Counter[object] = Counter()
    for index, template in enumerate(templates):
        key = template, frozenset(parameters[index].items())
        seen[key] += 1
        if seen[key] > 1:
            # To a shell this is a comment, so the point can still be replayed.
            templates[index] = f"{template} #{seen[key]}"
    return templates


def _scans(parameters: Sequence[Parameters]) -> list[list[int]]:
    """The indices of each command's results. hyperfine runs its commands in one order for every set of values."""
    scans: dict[object, list[int]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for index, values in enumerate(parameters):
        key = frozenset(values.items())
        seen[key] += 1
        scans[frozenset(values), seen[key]].append(index)
    return list(scans.values())


def _scan_templates(commands: Sequence[str], parameters: Sequence[Parameters]) -> list[str]:
    """One template for all, unless none fits, as when each value was given a name of its own."""
    escaped = [_escape(command) for command in commands]
    first = parameters[0]
    varying = [name for name in first if any(values[name] != first[name] for values in parameters)]
    shared = _shared_template(escaped, parameters, varying)
    if shared is not None:
        shared = _mark_lone_values(shared, {name: text for name, text in first.items() if name not in varying})
        return [shared] * len(commands)
    return [_mark_lone_values(command, values) for command, values in zip(escaped, parameters, strict=True)]


def _shared_template(commands: Sequence[str], parameters: Sequence[Parameters], names: Sequence[str]) -> str | None:
    """Read the commands side by side. A placeholder stands where each has its own value of a parameter."""
    columns = {name: [_escape(values[name]) for values in parameters] for name in names}
    ends = tuple(len(command) for command in commands)
    waiting = [((0,) * len(commands), "")]
    visited = set()
    while waiting:
        positions, template = waiting.pop()
        if positions == ends:
            return template
        if positions not in visited:
            visited.add(positions)
            for following, piece in _steps(commands, positions, columns):
                waiting.append((following, template + piece))
    return None


def _steps(
    commands: Sequence[str], positions: Positions, columns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Positions, str]]:
    """Each piece of a template that could come next, and the positions after it."""
    character = commands[0][positions[0] : positions[0] + 1]
    pieces: dict[str, Sequence[str]] = {character: [character] * len(commands)} if character else {}
    for name, texts in columns.items():
        pieces[f"{{{name}}}"] = texts
    for piece, texts in pieces.items():
        if all(map(str.startswith, commands, texts, positions)):
            yield tuple(position + len(text) for position, text in zip(positions, texts, strict=True)), piece


def _mark_lone_values(template: str, parameters: Parameters) -> str:
    """With no other value to compare, a parameter is placed only where its value is a word that occurs once."""
    for name, text in parameters.items():
        if not text:
            continue
        pieces = re.split(rf"(?<![\w.{{$]){re.escape(text)}(?![\w.}}])", template)
        if len(pieces) == 2:
            template = f"{{{name}}}".join(pieces)
    return template


def _escape(text: str) -> str:
    return re.sub(r"(?<!\$)\{[A-Za-z_]\w*\}", r"{\g<0>}", text)
