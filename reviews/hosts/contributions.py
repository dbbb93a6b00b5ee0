"""Who a pull request's commits name, read alike on every host."""

import re

from reviews.hosts.protocol import Person

MAX_COMMITS = 10_000
TOO_MANY_COMMITS = f"It has more than {MAX_COMMITS:,} commits, and the authors of the rest were not read."

_COAUTHOR = re.compile(r"^[ \t]*co-authored-by[ \t]*:(.*)$", re.I | re.M)
_PRIVATE_ADDRESS = re.compile(r"(?:(\d+)[+-])?([^@]+)@users\.noreply\.(.+)")


def coauthors(message: str, site: str = "") -> list[Person]:
    """Reads `Co-authored-by` lines wherever they stand, since a squash leaves them in the middle of a message."""
    people = []
    for line in _COAUTHOR.findall(message):
        name, bracket, rest = line.partition("<")
        *words, last = line.split() or [""]
        if not bracket and last.startswith("@"):
            people.append(Person(last[1:], name=" ".join(words)))
        elif not bracket and "@" in last:
            people.append(signer(" ".join(words), last, site))
        else:
            people.append(signer(name.strip(), rest.partition(">")[0].strip(), site))
    return [person for person in dict.fromkeys(people) if person != Person()]


def signer(name: str, email: str, site: str = "") -> Person:
    """The private address that the host `site` gives an account holds its login, and mostly its id."""
    private = _PRIVATE_ADDRESS.fullmatch(email.lower())
    if private and private[3] == site:
        return Person(private[2], private[1] or "", email, name)
    return Person(email=email, name=name)
