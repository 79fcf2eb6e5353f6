"""The report: one HTML file that holds its data, script and styles, and can make no request."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import jinja2
import msgspec

from ckflow.analysis.policy import NO_POLICY, Policy
from ckflow.analysis.rows import Rows
from ckflow.report.html.data import Origins, program_data
from ckflow.schema.point import Point
from ckflow.store.contents import ContentStore
from ckflow.util.notices import count

WEB = Path(__file__).with_name("web")


def report_page(
    rows: Rows,
    experiments: Mapping[str, Sequence[Point]],
    title: str,
    contents: Mapping[str, ContentStore],
    *,
    notes: Sequence[str] = (),
    policy: Policy = NO_POLICY,
) -> str:
    """The HTML of a report on `rows`.

    `experiments` has all the points that they were chosen from, and `contents` their profiles, by experiment.
    `notes` are shown under the title, and the steps that `policy` accepts are marked.
    """
    origins = Origins(experiments, contents)
    by_program: dict[str, list[Point]] = {}
    for point in rows.points:
        by_program.setdefault(point.program, []).append(point)
    groups = sorted(by_program.values(), key=len, reverse=True)
    data = msgspec.json.encode([program_data(rows.only(points), origins, policy) for points in groups]).decode()

    library, script, style = _library(), _script(), (WEB / "page.css").read_text("utf-8")
    dates = sorted(point.created[:10] for point in rows.points if point.created)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string((WEB / "page.html").read_text("utf-8")).render(
        title=title,
        notes=notes,
        total=count(len(rows.points), "point"),
        dates=" to ".join(dict.fromkeys([*dates[:1], *dates[-1:]])),
        version=version("ckflow"),
        policy=f"default-src 'none'; script-src {_hash(library)} {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        data=data.replace("<", "\\u003c"),  # so that no text can end the element
        library=library,
        script=script,
        style=style,
    )


def _library() -> str:
    """Chart.js with its licence, and without the line that makes a debugger ask for a source map."""
    (path,) = WEB.glob("vendor/chart-*.js")
    licence = (WEB / "vendor/chart-LICENSE.md").read_text("utf-8")
    return f"/*\n{licence}*/\n" + path.read_text("utf-8").partition("//# sourceMappingURL")[0]


def _script() -> str:
    """Our modules as one, because an inline module cannot import another. Their top-level names must differ."""
    paths = sorted(WEB.glob("*.js"), key=lambda path: (path.name == "main.js", path.name))
    joined = "\n".join(path.read_text("utf-8") for path in paths)
    script = re.sub(r"^import [^;]*;\n|^export ", "", joined, flags=re.MULTILINE)
    return without_layout(script)


def without_layout(script: str) -> str:
    """A script without its indentation and its lines of comment, which are a fifth of its size.

    rjsmin cannot do this: it takes the spaces out of a template literal that is inside another.
    """
    script = re.sub(r"^ *(//.*|/\*\*((?!\*/)(?s:.))*\*/)\n|^ +", "", script, flags=re.MULTILINE)
    assert all(line.count("`") % 2 == 0 for line in script.splitlines()), "a template literal must stay on one line"
    return script


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
