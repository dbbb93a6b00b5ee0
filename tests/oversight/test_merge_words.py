import pytest

from reviews.oversight.merge_words import gate_wording


@pytest.mark.parametrize("approved_by", [None, []])
def test_a_merged_pull_request_is_nobodys_turn(approved_by):
    assert gate_wording({"reason": "changes_requested", "approved_by": approved_by}) == "A lead requested changes."
