"""A rehearsal as it is stored. This row, and never a name, tells its pull request and commits from anyone else's."""

from collections.abc import Sequence

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from agent.diff.parse import parse_diff
from reviews.hosts.protocol import Pull
from reviews.repositories.models import Repository


class Rehearsal(models.Model):
    PREFIX = "countersign-rehearsal/"  # Of its branches and its files.
    OUTCOME = "rehearsal"  # Of its commits, in the record of a branch.
    LINES = ("A rehearsal of Countersign wrote this file.", "It is not code.", "Nothing reads it.")

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="rehearsals")
    key = models.CharField(max_length=32, unique=True)
    base = models.TextField(help_text="The branch that it is merged into.")
    number = models.PositiveBigIntegerField(null=True, help_text="Of its pull request, once the host has said.")
    commits = ArrayField(models.CharField(max_length=64), default=list, help_text="Each adds only one of its files.")
    commit_awaited_until = models.DateTimeField(null=True, help_text="Set while the host makes a commit for it.")
    has_ended = models.BooleanField(default=False, help_text="Whether its outcome is in the log.")
    is_tidy = models.BooleanField(default=False, help_text="Whether all that it may remove is gone from the host.")

    class Meta:
        app_label = "pulls"

    def __str__(self) -> str:
        return f"Rehearsal {self.key} in {self.repository}"

    def store(self, **columns: object) -> None:
        Rehearsal.objects.filter(pk=self.pk).update(**columns)
        for name, value in columns.items():
            setattr(self, name, value)

    @property
    def branch(self) -> str:
        return self.PREFIX + self.key

    @property
    def side_branch(self) -> str:
        """What its pull request is rebased onto. Nobody may push to the protected branch, so that cannot move."""
        return f"{self.branch}-base"

    @property
    def branches(self) -> tuple[str, str]:
        return self.branch, self.side_branch

    @staticmethod
    def file_of(branch: str) -> str:
        return f"{branch}.txt"

    def opened(self, pull: Pull) -> bool:
        """Whether this is the pull request that it opened, whatever has been done to it since."""
        has_number = self.number == pull.ref.number or (self.number is None and not self.is_tidy)
        return has_number and pull.ref.head_ref == self.branch and not pull.fork

    def owns(self, pull: Pull) -> bool:
        """Whether that pull request can bring nothing but its own files. Otherwise it is reviewed like any other."""
        if not self.opened(pull):
            return False
        is_awaited = self.commit_awaited_until is not None and timezone.now() < self.commit_awaited_until
        has_own_head = pull.head_sha in self.commits or (is_awaited and pull.state == "open")
        return pull.state == "closed" or (has_own_head and pull.ref.base_ref in (self.base, self.side_branch))

    def files_added_by(self, diff: str) -> Sequence[str]:
        """Its own files that a diff adds, word for word. None at all, if the diff does anything else."""
        files = parse_diff(diff)
        written = {(self.file_of(branch), "added", self.LINES) for branch in self.branches}
        found = {
            (each.path, each.status, tuple(line.text for hunk in each.hunks for line in hunk.lines)) for each in files
        }
        return sorted(each.path for each in files) if found <= written else []
