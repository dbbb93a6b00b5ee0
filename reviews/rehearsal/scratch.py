"""Tells whether a repository looks to be in use.

What earlier rehearsals merged or closed is known here by its name alone, so that another portal can use the same
scratch repository. Nothing is trusted or removed on that ground.
"""

from itertools import islice

from reviews.hosts.protocol import Branch
from reviews.hosts.remote.author import Author
from reviews.pulls.models import Rehearsal
from reviews.repositories.models import Repository
from reviews.text import listed

MOST_COMMITS = 3
MOST_FILES = 10
EXAMPLES = 3


def signs_of_use(repository: Repository, author: Author, default: Branch) -> list[str]:
    """Each is a clause. Raises HostError."""
    ours = repository.rehearsals.filter(number__isnull=False).values("number")
    signs = []
    if repository.pulls.filter(reviews__isnull=False).exclude(number__in=ours).exists():
        signs.append("it has reviews on record")
    if repository.merges.exists():
        signs.append("it has merges on record")
    pulls = (f"#{n}" for n, branch, is_open in author.pulls() if is_open or not branch.startswith(Rehearsal.PREFIX))
    if found := list(islice(pulls, EXAMPLES)):
        signs.append(f"it has pull requests that are no rehearsal's, such as {listed(found)}")
    if found := list(islice((name for name in author.branches() if name != default.name), EXAMPLES)):
        signs.append(f"it has other branches than {default.name}, such as {listed(found)}")
    commits = (each for each in author.history(default.sha) if Rehearsal.PREFIX not in each.message)
    if next(islice(commits, MOST_COMMITS, None), None):
        signs.append(f"{default.name} has more than {MOST_COMMITS} commits of its own")
    if not signs:  # A real repository's files can take minutes to list.
        files = [path for path in author.host.list_files(default.sha) if not path.startswith(Rehearsal.PREFIX)]
        signs += [f"{default.name} has more than {MOST_FILES} files"] * (len(files) > MOST_FILES)
    return signs
