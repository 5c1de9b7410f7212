"""The manual's links lead somewhere, and lead to every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link's file and anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_or_the_reference_lists_every_page():
    listed = {file for index in ("README.md", "docs/reference.md") for file, _ in links(ROOT / index)}
    assert set(PAGES) - listed == set()


def test_the_pages_that_the_source_names_exist():
    folders = ("configs", "kernels", "scripts", "searcher", "trainables")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix != ".pyc"]
    texts = (path.read_text(encoding="utf-8", errors="replace") for path in files if path.is_file())
    named = {ROOT / name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert named - set(PAGES) == set()
