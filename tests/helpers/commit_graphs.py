"""Generated commit graphs, as real git repositories."""

import subprocess

from tests.helpers.repository import Repository
from tests.support import tool


def random_parents(chance, size):
    """For each commit, the numbers of its parents: a line with branches and merges."""
    parents = [[]]
    for number in range(1, size):
        recent = range(max(0, number - 4), number)
        parents.append(chance.sample(recent, min(len(recent), chance.choice([1, 1, 1, 2]))))
    return parents


def make_graph(folder, parents, times=None, files=None):
    """A repository with a branch for each commit, such as c0. It has their hashes as `commits`."""
    repository, stream = Repository(folder), ""
    for number, own in enumerate(parents):
        time = 1_700_000_000 + (times[number] if times else number)
        stream += f"commit refs/heads/c{number}\nmark :{number + 1}\ncommitter a <a@b> {time} +0000\n"
        stream += f"data <<END\nc{number}\nEND\n"
        stream += "".join(f"{word} :{parent + 1}\n" for word, parent in zip(("from", "merge"), own, strict=False))
        for name, text in (files[number] if files else {}).items():
            stream += f"M 644 inline {name}\ndata <<END\n{text}\nEND\n"
    subprocess.run([tool("git"), "-C", folder, "fast-import", "--quiet"], input=stream.encode(), check=True)
    repository.commits = repository.git("rev-parse", *(f"c{number}" for number in range(len(parents)))).split()
    return repository
