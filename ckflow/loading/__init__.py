"""Finding and importing code that is not the core's: plug-ins, hooks, a package's detect.py, and ckflow/nn."""

import ast

#: The start of the name of every module that is loaded from a program's or a package's folder.
LOADED_PREFIX = "ckflow_loaded_"


def imported_names(source: str | bytes) -> set[str]:
    """What Python source imports, by a statement or by a name in quotes. A relative name keeps its dots.

    `from a import b` gives both a and a.b, since b may be a module.
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return set()  # loading it reports that, unless it is meant for the target's Python
    names: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                names.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=module, level=level, names=aliases):
                dots = "." * level
                if module:
                    names.add(dots + module)
                start = f"{dots}{module}." if module else dots
                names.update(start + alias.name for alias in aliases)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]) if "import" in ast.unparse(node.func):
                names.add(name)
    return names
