"""The manual's links lead somewhere."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md", ROOT / "client/README.md"]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = [
        text for opening, text in zip(tokens(page), tokens(page)[1:], strict=False) if opening.type == "heading_open"
    ]
    words = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in words}


def targets(page):
    links = (part.attrs.get("href") or part.attrs.get("src") for each in tokens(page) for part in each.children or ())
    return [link for link in links if link and "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_has_its_page_and_heading():
    links = [(page, link) for page in PAGES for link in targets(page)]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in targets(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) <= linked
