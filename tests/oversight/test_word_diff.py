from hypothesis import given
from hypothesis import strategies as st

from reviews.oversight.excerpts import word_diff


def changed(side):
    return [text for text, is_changed in side if is_changed]


def test_only_the_words_that_differ_are_marked():
    draft, final = word_diff("This is totally wrong, so close the file.", "This is quite risky, so close the café.")
    assert (changed(draft), changed(final)) == (["totally wrong", "file"], ["quite risky", "café"])


def test_a_long_rewrite_is_one_change():
    draft, final = word_diff("Start " + "a b " * 9000 + "end", "Start " + "b c " * 9000 + "end")
    assert len(changed(draft)) == len(changed(final)) == 1


@given(st.text("ab \n.é"), st.text("ab \n.é"))
def test_each_side_is_its_whole_text_and_the_unmarked_parts_agree(old, new):
    sides = word_diff(old, new)
    assert ["".join(text for text, _ in side) for side in sides] == [old, new]
    assert len({"".join(text for text, is_changed in side if not is_changed) for side in sides}) == 1
