import json
from functools import cached_property
from typing import Any

from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models import Q

from reviews.audit.events import Event, Outcome
from reviews.audit.formats import Note

ERASED = "[erased]"


class Text(models.Model):
    """Free text, held beside the log so that it can be erased. Its key is SHA-256 of the salt and the UTF-8 text."""

    id = models.CharField(primary_key=True, max_length=64, db_collation="C", editable=False)
    salt = models.BinaryField(null=True)
    content = models.TextField(null=True)
    words = SearchVectorField(null=True)

    class Meta:
        indexes = [GinIndex(fields=["words"], name="audit_text_words", gin_pending_list_limit=256)]

    def __str__(self) -> str:
        return self.body

    @property
    def erased(self) -> bool:
        return self.content is None

    @property
    def body(self) -> str:
        return ERASED if self.content is None else self.content


class Erasure(models.Model):
    """Recognises a secret that an admin erased, in whatever is imported later."""

    sealed = models.TextField(help_text="Its fingerprints, under the encryption key.")
    erased_by = models.TextField(blank=True)
    erased_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Erasure {self.pk}"


def _index_where_set(column: str) -> models.Index:
    return models.Index(fields=[column, "seq"], condition=Q(**{f"{column}__isnull": False}), name=f"audit_by_{column}")


class Entry(models.Model):
    """One entry of the log, whole in `line`. The other columns repeat parts of it for searching, and are verified."""

    append_only = True

    seq = models.BigIntegerField(primary_key=True)
    time = models.DateTimeField(db_index=True)
    team_id = models.BigIntegerField(null=True)
    repository_id = models.BigIntegerField(null=True)
    pull = models.BigIntegerField(null=True)
    type = models.TextField(choices=Event)
    outcome = models.TextField(choices=Outcome)
    actor = models.TextField(null=True)
    review = models.TextField(null=True)
    approval = models.TextField(null=True)
    leaf = models.BinaryField()
    words = SearchVectorField()
    line = models.TextField()

    class Meta:
        verbose_name_plural = "entries"
        indexes = [
            models.Index(fields=["type", "seq"], name="audit_by_type"),
            models.Index(fields=["outcome", "seq"], condition=~Q(outcome="ok"), name="audit_by_outcome"),
            *map(_index_where_set, ["actor", "team_id", "repository_id", "pull"]),
            models.Index(fields=["review"], condition=Q(review__isnull=False), name="audit_by_review"),
            models.Index(fields=["approval"], condition=Q(approval__isnull=False), name="audit_by_approval"),
            GinIndex(fields=["words"], name="audit_entry_words", gin_pending_list_limit=256),
        ]

    def __str__(self) -> str:
        return f"Entry {self.seq}"

    def get_absolute_url(self) -> str:
        return f"/audit/entries/{self.seq}/"

    @cached_property
    def data(self) -> dict[str, Any]:
        return json.loads(self.line)

    @property
    def facts(self) -> dict[str, Any]:
        return self.data.get("facts", {})


class Mention(models.Model):
    """Links a text to an entry that cites it, for search."""

    append_only = True

    pk = models.CompositePrimaryKey("text_id", "seq")
    seq = models.BigIntegerField(db_index=True)
    text = models.ForeignKey(Text, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="mentions")


class Node(models.Model):
    """The hash of the 2**level entries from index * 2**level on."""

    append_only = True

    pk = models.CompositePrimaryKey("level", "index")
    index = models.BigIntegerField()
    level = models.SmallIntegerField()
    hash = models.BinaryField()


class Checkpoint(models.Model):
    append_only = True

    size = models.BigIntegerField(db_index=True)
    signed_at = models.DateTimeField(auto_now_add=True)
    note = models.TextField()

    def __str__(self) -> str:
        return f"Checkpoint of {self.size} entries"


class WitnessState(models.Model):
    """What a witness last cosigned, and how it last answered."""

    id = models.CharField(primary_key=True, max_length=64, help_text="SHA-256 of its name and key.")
    name = models.TextField()
    checkpoint = models.TextField(blank=True, help_text="With the log's signature, and then the witness's.")
    cosigned_at = models.DateTimeField(null=True, help_text="By the witness's clock.")
    asked_at = models.DateTimeField(null=True)
    outage = models.TextField(blank=True, help_text="Why the last request got no answer.")
    refusal = models.TextField(blank=True, help_text="Why it refuses. Emptied when it cosigns again.")

    def __str__(self) -> str:
        return self.name

    @property
    def note(self) -> Note | None:
        return Note.parse(self.checkpoint) if self.checkpoint else None

    def has_cosigned(self, note: Note) -> bool:
        return self.checkpoint.startswith(f"{note.body}\n")
