"""Small worlds of scripts, links, tools, variables and builds, each made from a seed, and one change to each."""

import os
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import write

PYTHON = os.path.realpath(sys.executable)
#: Variables that a script names, that one builds from parts, that make and pytest read, and one of the login.
VARIABLES = ["WORLD_N", "WORLD_PART_B", "MAKEFLAGS", "PYTEST_ADDOPTS", "LINES"]
NEW_NAMES = ["n", "m.txt", ".hidden", "part_b", "sub/n", "flag", "tool", "lib.py", "v.h", "cache"]

#: Shell text that prints whole numbers, or nothing. Each leaves the world as the next run will leave it too.
OF_FILES = [
    "cat a/n",
    "cat current/n",
    "(cd current && cat n)",
    "cat deep/../n",
    "cat chain",
    "cat /proc/self/cwd/b/n",
    "cat {outside}/n",
    "sh scripts/nested.sh",
    "scripts/by-link",
    "cat a/* b/*.txt",
    "cat part_*",
    "ls -A a | wc -l",
    "ls -A | wc -l",
    "find b -type f | sort | xargs cat",
    "[ -e flag ] && echo 1",
    "[ -d b/inner ] && echo 2",
    "[ -L current ] && echo 3",
    "[ -x a/n ] && echo 4",
    "[ -s b/n ] && echo 5",
    "[ a/n -nt b/n ] && echo 6",
    "readlink current | wc -c",
    "[ -e out/cache ] || cat a/n > out/cache; cat out/cache",
    "[ -e out/warm ] && cat b/n; : > out/warm",
    "cp b/n out/copy; cat out/copy",
    "cat a/n > out/t$$; mv out/t$$ out/moved; cat out/moved",
    "mkdir out/d$$; ln b/n out/d$$/n; cat out/d$$/*; rm -r out/d$$",
    "echo 1 >> out/log",
    "cat __pycache__/n",
]
OF_THE_ENVIRONMENT = [
    "tool",
    "command -v extra > /dev/null && echo 7",
    "python main.py",
    "echo $WORLD_N",
    "sh scripts/variables.sh",
    "part=B; eval echo \\$WORLD_PART_$part",
    "make -s -f scripts/Makefile",
]
#: For a program, which runs in a fresh copy of its folder.
OF_THE_COPY = [
    "true",
    "[ -e warm ] && cat {folder}/b/n; : > warm",
    "[ -e cache ] || cat {folder}/a/n > cache; cat cache",
    "[ -e cold ] || {{ cat {folder}/part_a > t; mv t cold; }}; cat cold",
]
#: How the figure is made: by a bare command, by a program's script, or by that and a build of either kind.
KINDS = {"command": 14, "script": 3, "sources": 2, "build command": 1}
PROGRAM = '#include <stdio.h>\n#include <v.h>\nint main(void) { printf("%d\\n", V); }\n'


class World:
    """A folder, an environment and a command whose figure follows from them."""

    def __init__(self, seed, root, *, is_local=True):
        self.random, self.root, self.is_local = random.Random(seed), root, is_local
        self.folder, self.outside = root / "world", root / "outside"
        self._write_files()
        self.path = [self.folder / "bin1", self.folder / "bin2", self.folder / "venv1/bin"]
        self.variables = {name: self._value_for(name) for name in VARIABLES if self.random.random() < 0.5}
        pool = OF_FILES + OF_THE_ENVIRONMENT * 2 * is_local
        self.terms = [term.format(outside=self.outside) for term in self.random.sample(pool, self.random.randint(1, 4))]
        (self.kind,) = self.random.choices([*KINDS], [*KINDS.values()])
        self.is_built = self.kind in ("sources", "build command")
        self.in_copy = "true" if self.kind == "command" else self.random.choice(OF_THE_COPY).format(folder=self.folder)
        #: If so, no two runs print the same, as with a program that times itself.
        self.is_noisy = self.random.random() < 0.6

    def _number(self):
        return self.random.randint(10, 99)

    def _value_for(self, name):
        return f"N={self._number()}" if name == "MAKEFLAGS" else str(self._number())

    def _content(self, name):
        number = self._number()
        if name.endswith(".py"):
            return f"v = {number}\n"
        if name.endswith(".h"):
            return f"#define V {number}\n"
        return f"#!/bin/sh\necho {number}\n" if name in ("tool", "extra", "shell1", "shell2") else f"{number}\n"

    def _add(self, path):
        content = self._content(path.name)
        write(path, content, 0o755 if content.startswith("#!") else 0o644)

    def _write_files(self):
        folder = self.folder
        names = "a/n b/n b/m.txt b/inner/n part_a out/kept __pycache__/n bin2/tool bin3/tool bin3/extra shell1 shell2"
        for name in [*names.split(), "include2/v.h"]:
            self._add(folder / name)
        self._add(self.outside / "n")
        for name in ("bin1", "include1"):
            (folder / name).mkdir()
        links = {"current": "a", "deep": "b/inner", "chain": "current/n", "shell": "shell1"}
        for name, target in links.items():
            (folder / name).symlink_to(target)
        write(folder / "scripts/nested.sh", "cat b/m.txt")
        write(folder / "scripts/by-link", f"#!{folder}/shell\n", 0o755)
        write(folder / "scripts/variables.sh", "echo $PYTEST_ADDOPTS $LINES")
        write(folder / "scripts/Makefile", "all:\n\t@echo $(N)\n")
        write(folder / "main.py", "import lib\nprint(lib.v)\n")
        for name in ("venv1", "venv2"):
            write(folder / name / "pyvenv.cfg", f"home = {Path(PYTHON).parent}\n")
            self._add(folder / name / f"lib/python3.{sys.version_info.minor}/site-packages/lib.py")
            (folder / name / "bin").mkdir()
            (folder / name / "bin/python").symlink_to(PYTHON)

    def environment(self):
        """The variables to set. None unsets one."""
        path = ":".join([*map(str, self.path), "/usr/bin", "/bin"])
        return dict.fromkeys(VARIABLES) | self.variables | {"PATH": path}

    def script(self, first="true"):
        """Shell text that writes the figure v to $CKFLOW_RESULT. `first` is one more term."""
        terms = "; ".join([first, self.in_copy, f"cd {shlex.quote(str(self.folder))}", *self.terms])
        lines = [
            f"v=1; for x in $( ({terms}) 2> /dev/null)",
            "do case $x in *[!0-9]*) x=1;; esac; v=$(((v * 31 + x) % 1000003)); done",
            'echo "{\\"v\\": $v}" > "$CKFLOW_RESULT"',
        ]
        return "; ".join([*lines, "echo $$"] if self.is_noisy else lines)

    def build_flags(self):
        return [f"-I{self.folder}/include1", f"-I{self.folder}/include2"]

    def truth(self):
        """The figure of a run after a warm-up, with no ckflow and no cache. None if the build fails."""
        first, result = "true", self.root / "truth"
        if self.is_built:
            first = str(self.root / "built")
            source = write(self.root / "truth.c", PROGRAM)
            if subprocess.run(["cc", *self.build_flags(), source, "-o", first], capture_output=True).returncode:
                return None
        variables = {**os.environ, "CKFLOW_RESULT": str(result)}
        command, copy = ["/bin/sh", "-c", self.script(first)], self.root / "copy"
        copy.mkdir()
        for _ in range(2):
            subprocess.run(command, cwd=copy, env=variables, capture_output=True, check=True)
        return int(result.read_text().split()[1].rstrip("}"))

    def change(self):
        """Change one thing, and say what."""
        of_files = [self._edit, self._edit, self._remove, self._add_name, self._relink, self._mode, self._touch]
        of_the_environment = [self._variable, self._search_path] * self.is_local
        return self.random.choice(of_files + of_the_environment)()

    def _pick(self, wanted):
        """Mostly a path that the command names, since a change to any other seldom matters."""
        paths = [path for path in sorted([*self.folder.rglob("*"), self.outside / "n"]) if wanted(path)]
        words = " ".join([self.in_copy, *self.terms]) + " include1 include2 v.h" * self.is_built
        words += " lib.py" * ("python" in self.script())
        words = (
            words.replace("current", "current a/n").replace("chain", "chain current a/n").replace("by-link", "shell1")
        )
        named = [
            path for path in paths if "/".join(path.parts[-2:]) in words or (len(path.name) > 1 and path.name in words)
        ]
        return self.random.choice(named if named and self.random.random() < 0.7 else paths)

    def _edit(self):
        def is_data(path):
            is_script = path.parent.name == "scripts" or path.name in ("main.py", "pyvenv.cfg")
            return path.is_file() and not path.is_symlink() and not is_script and path.suffix != ".pyc"

        path = self._pick(is_data)
        before = path.stat()
        path.write_text(self._content(path.name))
        if self.random.random() < 0.5 and path.suffix != ".py":  # Python itself would miss that edit
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        else:
            os.utime(path, (before.st_atime, before.st_mtime + 2))
        return f"edited {path}"

    def _remove(self):
        path = self._pick(lambda path: path.name != "out")
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
        return f"removed {path}"

    def _add_name(self):
        folder = self.random.choice([self.folder, self._pick(lambda path: path.is_dir() and not path.is_symlink())])
        path = folder / self.random.choice(NEW_NAMES)
        self._add(path)
        return f"wrote {path}"

    def _relink(self):
        others = {"current": "b", "deep": "a", "chain": "b/m.txt", "shell": "shell2", "a": "b"}
        name = self._pick(lambda path: path.parent == self.folder and path.name in others).name
        (self.folder / name).rename(self.root / "was")
        (self.folder / name).symlink_to(others[name])
        return f"made {name} a link to {others[name]}"

    def _mode(self):
        path = self._pick(lambda path: path.is_file() and not path.resolve().samefile(PYTHON))
        path.chmod(path.stat().st_mode ^ 0o111)
        return f"changed the mode of {path}"

    def _touch(self):
        path = self._pick(lambda path: path.is_file() and not path.is_symlink())
        os.utime(path, (0, path.stat().st_mtime + self.random.choice([-100, 100])))
        return f"changed the time of {path}"

    def _variable(self):
        name = self.random.choice(VARIABLES)
        if name in self.variables and self.random.random() < 0.3:
            del self.variables[name]
        else:
            self.variables[name] = self._value_for(name)
        return f"changed ${name}"

    def _search_path(self):
        if self.random.random() < 0.5:
            self.path[-1] = self.folder / "venv2/bin"
        else:
            self.path.insert(self.random.randint(0, 2), self.folder / "bin3")
        return "changed $PATH"
