"""What a finding says, reduced to the words and the names from the code that two findings can share."""

import math
import re
from dataclasses import dataclass

from agent.findings.repeats import STEM_CHARS, own_words

_CODE_BLOCK = re.compile(r"^ {0,3}(`{3,}).*?(?:^ {0,3}\1`*[ \t]*$|\Z)", re.M | re.S)
_TOKEN = re.compile(r"https?://\S+|(`[^`\n]+`|\w+(?:\.\w+)*\(?)")
_COMPOUND = re.compile(r"_|[a-z\d][A-Z]")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|y|ing|ed|es|e|(?<!s)s)$")
_COMMON = re.compile(
    "about|above|after|all|already|also|always|an|and|any|are|as|at|be|because|been|before|being|both|but|by|can|cannot"
    "|could|did|do|does|each|either|else|even|every|for|from|had|has|have|here|how|if|in|instead|into|is|isn|it|its"
    "|just|like|may|might|more|must|no|nor|not|now|of|on|once|one|only|or|other|our|out|over|please|rather|same|should"
    "|since|so|some|still|such|than|that|the|their|them|then|there|these|they|this|those|though|through|to|too|under"
    "|unless|until|up|us(?:e|ed|es|ing)|via|was|we|were|what|when|where|whether|which|while|who|whose|will|with|without"
    "|won|would|yet|you|your"
    # Any review comment may have these.
    "|caus(?:e|ed|es|ing)|code|consider|function|issue|lead(?:s|ing)?|mak(?:e|es|ing)|method|new|potential(?:ly)?"
)


@dataclass(frozen=True)
class Terms:
    spelled: dict[str, str]  # Each term, with how the text first wrote it.
    names: frozenset[str]  # Those written as code. They tell where a fault is.
    words: frozenset[str]  # Those written as prose. They tell what it is.

    def likeness(self, other: "Terms") -> float:
        """From 0 to 1. A share of the shorter text alone would let a long one match any short one."""
        sizes = len(self.spelled) * len(other.spelled)
        return len(self.spelled.keys() & other.spelled.keys()) / math.sqrt(sizes) if sizes else 0


def terms_of(body: str) -> Terms:
    """Code blocks are left out, since any two suggestions for one line share most of their words."""
    text = own_words(body)
    spelled: dict[str, str] = {}
    names: set[str] = set()
    words: set[str] = set()
    for token in _TOKEN.findall(_CODE_BLOCK.sub("", text).strip() or text):
        for word in re.findall(r"\w{2,}", token):
            if _COMPOUND.search(word):
                names.add(term := word.casefold())
            elif _COMMON.fullmatch(word.casefold()):
                continue
            else:
                term = _ENDING.sub("", word.casefold())[:STEM_CHARS]
                (words if word == token else names).add(term)
            spelled.setdefault(term, word)
    if not spelled:  # Such a text is like only itself.
        spelled[text.strip().casefold()] = text.strip()
    return Terms(spelled, frozenset(names), frozenset(words))
