"""A model whose attention comes and goes."""

import hashlib
import re
from collections import Counter

from tests.support.model_server import Reply, calls, comment, finish, question

MOODS = ("sharp", "silent", "curious", "unfinished", "broken")
SEVERITIES = {"danger": "critical", "risk": "major", "slip": "minor"}


def words_about(line, source="model"):
    """They are unlike those about any other line, so no finding passes for a repeat of another."""
    digest = hashlib.sha256(f"{source}{line}".encode()).hexdigest().translate(str.maketrans("0123456789", "ghjkmnprst"))
    return " ".join(re.findall(".{8}", digest))


class Model:
    def __init__(self, on_asked):
        """`on_asked` is given a pull request's number, and the lines that were read, or None if it did not finish."""
        self.mood, self._on_asked = "sharp", on_asked
        self.calls = Counter()  # By pull request.

    def __call__(self, talk):
        number = int(re.search(r"Change (\d+)\.", talk.said_by("user")[0])[1])
        self.calls[number] += 1
        added = [(path, *line) for path, lines in talk.added_lines.items() for line in lines]
        if self.mood in ("unfinished", "broken"):
            self._on_asked(number, None)
            return Reply("I give up.") if self.mood == "unfinished" else Reply(fault=400)
        if self.mood == "curious" and talk.turn == 0:
            self._on_asked(number, None)
            return calls(question("Is this meant?"))
        drafts = [
            comment(words_about(text), path=path, line=line, severity=SEVERITIES[text.split()[1]])
            for path, line, text in added
            if text.split()[1] in SEVERITIES and self.mood != "silent" and talk.turn <= (self.mood == "curious")
        ]
        self._on_asked(number, {text for *_, text in added})
        return calls(*drafts, finish())
