"""What the manual points to exists: files, headings and layers. Its examples run in tests/system."""

import re
import subprocess

import pytest

from tests.support import ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "env/README.md", *MANUAL]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return "".join(page.read_text().split("```")[::2])


def links(page):
    """Those that stay within the repository."""
    return re.findall(r"\]\(([^):]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_each_link_leads_to_a_file_and_to_one_heading(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            assert anchors(target).count(anchor) == 1, link


@each_page
def test_each_path_in_the_source_tree_exists(page):
    paths = re.findall(r"`((?:ckflow|tests|benchmarks)/[^`\s]*)`", prose(page))
    assert [path for path in paths if not list(ROOT.glob(path))] == []


def test_the_index_lists_every_page_by_its_title():
    index = ROOT / "docs/README.md"
    assert sorted(links(index)) == [page.name for page in MANUAL if page != index]
    for title, name in re.findall(r"^\| \[(.*?)\]\((.*?)\)", index.read_text(), re.MULTILINE):
        assert (ROOT / "docs" / name).read_text().startswith(f"# {title}\n")


def test_each_page_that_the_code_names_exists():
    command = ["grep", "-rhoIE", r"docs/[a-z-]+\.md", "ckflow", "programs", "packages", "benchmarks"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_the_architecture_has_the_layers_of_the_import_contract_in_order():
    contract = re.search(r"^layers = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.MULTILINE | re.DOTALL)[1]
    section = (ROOT / "docs/architecture.md").read_text().split("\n## Layers\n")[1].split("\n## ")[0]
    documented = [row.replace("`", "").split(", ") for row in re.findall(r"^\| (`.*?`) \|", section, re.MULTILINE)]
    assert documented == [row.split(" | ") for row in re.findall(r'"(.*)"', contract)]
