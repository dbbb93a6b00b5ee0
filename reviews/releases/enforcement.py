"""Words what the host last said of whether it requires our status. Only `protection` asks it."""

from collections.abc import Iterable
from dataclasses import dataclass

from reviews.releases.models import RecordedBranch
from reviews.releases.protection import is_held_by_status
from reviews.repositories.models import Repository
from reviews.text import listed

LABELS = {True: "Enforced", False: "Not enforced", None: "Not known"}


@dataclass(frozen=True)
class Answer:
    """For one repository whose gate is a commit status."""

    repository: Repository
    branches: list[RecordedBranch]  # Those that still exist.

    @property
    def is_enforced(self) -> bool | None:
        found = {each.is_enforced for each in self.branches}
        return False if False in found else True if found == {True} else None

    @property
    def label(self) -> str:
        return LABELS[self.is_enforced]

    @property
    def sentence(self) -> str:
        if not self.branches:
            return "It is not known whether the host requires the gate's status."
        names = listed([each.name for each in self.branches if each.is_enforced == self.is_enforced])
        if self.is_enforced:
            return f"The host requires the gate's status on {names}, so merges there are held."
        if self.is_enforced is False:
            return f"The host does not require the gate's status on {names}, so the gate holds no merge there."
        return f"It is not known whether the host requires the gate's status on {names}."

    @property
    def advice(self) -> list[str]:
        """What to switch on. A branch that is enforced can have some too."""
        return list(dict.fromkeys(each.advice for each in self.branches if each.advice))


def answer_for(repository: Repository) -> Answer | None:
    """None where there is no status to require. For a list, prefetch `branches`."""
    if not is_held_by_status(repository):
        return None
    # Nobody asks about a repository that is switched off, so what is stored may have ceased to be true.
    branches = repository.branches.all() if repository.is_active else ()
    return Answer(repository, [each for each in branches if not each.is_deleted])


def answers_for(repositories: Iterable[Repository]) -> list[Answer]:
    return [answer for each in repositories if (answer := answer_for(each))]
