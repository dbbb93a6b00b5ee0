from pathlib import Path

from reviews.audit.catalogue import as_markdown


def test_the_list_of_events_in_the_docs_is_current():
    page = Path(__file__).parents[2] / "docs" / "audit-events.md"
    assert page.read_text() == as_markdown(), "Run: countersign audit events > docs/audit-events.md"
