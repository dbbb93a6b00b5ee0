from hypothesis import example, given
from hypothesis import strategies as st

from reviews.audit.words import words_in
from reviews.oversight.excerpts import search_hits, word_diff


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


@given(st.text("aB1_ .", max_size=40), st.text("ab1 ", min_size=1, max_size=16).filter(str.strip))
@example("A timeout, TIMEOUTS and no_timeout2 or mytimeout", "timeout a")
def test_a_search_marks_the_same_words_in_plain_text_as_beside_an_accent(text, query):
    wanted = words_in(query)
    assert search_hits(text, wanted) == search_hits(f"{text} é", wanted)
