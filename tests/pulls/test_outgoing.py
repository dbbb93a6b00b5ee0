from reviews.hosts.protocol import OutgoingComment, OutgoingReview, Position, SeenComment, SeenReview
from reviews.pulls.outgoing import without_repeats


def test_words_that_the_host_has_on_one_line_are_still_posted_on_the_others():
    signed = [OutgoingComment("Use cents.", "a.js", "a.js", "new", Position(None, line), None) for line in (2, 14, 26)]
    seen = SeenReview("1", "", "countersign-1", "", [SeenComment("Use cents.\n", "a.js", "new", 15)])
    assert without_repeats(OutgoingReview("countersign-2", "", signed), [seen]).comments == [signed[0], signed[2]]
