"""How much of a change the model and the analysers read."""

from collections import Counter
from collections.abc import Sequence

from agent.contract import MODEL_SOURCE, PASSES, did_not_finish
from reviews.pulls.models import DiffFile, Review
from reviews.text import listed

MAX_REASONS = 8


def _reason_of(file: DiffFile, review: Review) -> str:
    """Without the note that the model read it before, which a lead to whom it is new could take for their own."""
    since = review.read_since[:8]
    return "; ".join(note for note in file.reason.split("; ") if not (since and note.endswith(since)))


class Passes:
    """Those that followed the first look, by name. None is shown while it drafts, or waits on a question."""

    def __init__(self, review: Review) -> None:
        is_early = review.status == Review.Status.DRAFTING or not (review.is_unread or all(review.passes.values()))
        stored = {} if is_early else review.passes
        self.due = [(label, stored[name]) for name, label in PASSES.items() if name in stored]
        names = [name for name in PASSES if not stored.get(name, True)]
        self.cause = review.model_gap.removeprefix(did_not_finish(names))
        is_shown = names and (review.model or self.cause != review.model_gap)
        self.unfinished = listed([f"the {PASSES[name]}" for name in names], most=len(PASSES)) if is_shown else ""


class Coverage:
    def __init__(self, review: Review, files: Sequence[DiffFile]) -> None:
        read = [file for file in files if file.reviewed]
        self.total, self.read = len(files), len(read)
        noted = [(file, _reason_of(file, review)) for file in files]
        reasons = Counter((file.reviewed, reason) for file, reason in noted if reason)
        ranked = sorted(reasons.items(), key=lambda item: (item[0][0], -item[1], item[0][1]))
        self.reasons = [{"reviewed": key[0], "reason": key[1], "n": n} for key, n in ranked[:MAX_REASONS]]
        # Sources, and how many files they checked that have no reason shown.
        self.checkers = Counter(
            file.checked_by for file, reason in noted if file.checked_by and not reason
        ).most_common()
        by_model = sum(MODEL_SOURCE in file.checked_by.split(", ") for file in read)
        self.readers = (
            "analysers" if not by_model else "the model" if by_model == len(read) else "the model and analysers"
        )
        if review.is_unread and not read:  # It is the model that fell short.
            self.readers = "the model"

    def __bool__(self) -> bool:
        return bool(self.read or self.reasons)
