"""Logs every change to a model that goes through the ORM, so that no page or command can forget to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Self, TypeVar

from django.db.models import Manager, Model, QuerySet
from django.db.models.signals import pre_delete

from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.log import About
from reviews.audit.models import Entry
from reviews.audit.texts import store_text

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Watch:
    model: type[Model]
    kind: str
    fields: Sequence[str]
    secret: Sequence[str]
    text: Sequence[str]
    about: Callable[[Any], About]
    name: Callable[[Any], str]

    def covers(self, names: Iterable[str]) -> bool:
        watched = {self.model._meta.get_field(name) for name in (*self.fields, *self.secret, *self.text)}
        return any(self.model._meta.get_field(name) in watched for name in names)

    def stored(self, keys: Any) -> dict[Any, Model]:
        """Reads and locks the rows, so that of two changes at once the second sees the first as its "before" value."""
        rows = self.model._base_manager.filter(pk__in=keys).order_by("pk").select_for_update(no_key=True, of=["self"])
        return {row.pk: row for row in rows}

    def compare(self, before: dict[Any, Model], keys: Iterable[Any]) -> None:
        for key, row in self.stored(list(keys)).items():
            if key not in before:
                self.record("added", row, **{name: self.shown(row, name) for name in self.text})
            elif changes := self.changes(before[key], row):
                self.record("changed", row, changes)

    def changes(self, old: Model, new: Model) -> dict[str, Any]:
        return {
            name: "changed"
            if name in self.secret
            else {"before": self.shown(old, name), "after": self.shown(new, name)}
            for name in dict.fromkeys((*self.fields, *self.text, *self.secret))
            if old.serializable_value(name) != new.serializable_value(name)
        }

    def shown(self, row: Model, name: str) -> Any:
        value = row.serializable_value(name)
        return store_text(str(value)) if name in self.text and value else value

    def record(self, verb: str, row: Model, changes: dict[str, Any] | None = None, /, **texts: Any) -> None:
        facts = {
            "id": row.pk,
            "name": store_text(self.name(row)) if self.text else self.name(row),  # Such a name may quote the text.
            "values": {name: row.serializable_value(name) for name in self.fields if name not in self.text} | texts,
        }
        if changes:
            facts["changes"] = changes
        log.record(Event(f"{self.kind}.{verb}"), about=self.about(row), **facts)


watches: dict[type[Model], Watch] = {}


class WatchedQuerySet(QuerySet[M]):
    """Logs `update` and `bulk_create`, which send no signals."""

    def update(self, **values: Any) -> int:
        watched = watches[self.model]
        if not watched.covers(values):
            return super().update(**values)
        with log.atomic():
            before = watched.stored(self.values("pk"))
            count = super().update(**values)
            watched.compare(before, before)
        return count

    def bulk_create(self, objs: Iterable[M], *args: Any, **options: Any) -> list[M]:
        watched = watches[self.model]
        with log.atomic():
            # A conflict clause may touch rows that the caller never named, so the whole table is compared.
            everything = self.model._base_manager.values_list("pk", flat=True)
            before = watched.stored(everything)
            created = super().bulk_create(objs, *args, **options)
            watched.compare(before, everything)
        return created


class WatchedManager(Manager[M]):
    def get_queryset(self) -> QuerySet[M]:
        return WatchedQuerySet(self.model, using=self._db)


class Watched(Model):
    """A model whose changes are logged. Its app's `ready` calls `watch` to say which fields."""

    objects: ClassVar[WatchedManager[Self]] = WatchedManager()

    class Meta:
        abstract = True
        base_manager_name = "objects"  # So that related managers and cascades are logged too.

    def save_base(self, *args: Any, **options: Any) -> None:
        watched, only = watches[type(self)], options.get("update_fields")
        if only and not watched.covers(only):
            return super().save_base(*args, **options)
        with log.atomic():
            before = watched.stored([self.pk])
            super().save_base(*args, **options)
            watched.compare(before, [self.pk])


def watch(
    model: type[Watched],
    kind: str,
    fields: Sequence[str] = (),
    secret: Sequence[str] = (),
    text: Sequence[str] = (),
    about: Callable[[Any], About] = lambda row: log.NOTHING,
    name: Callable[[Any], str] = str,
) -> None:
    """Logs changes to these fields of a model: secret ones only as "changed", and text ones as erasable Texts.

    A name that quotes a text field must quote it whole, or erasing could miss the start of a secret.
    """
    Event(f"{kind}.added")
    watches[model] = Watch(model, kind, fields, secret, text, about, name)
    pre_delete.connect(_removed, sender=model)


def as_of(rows: QuerySet[M], moment: datetime) -> list[M]:
    """The rows as the log says they were. The caller filters them again, since all that changed later are included.

    A row that changed later has only its watched fields, as JSON holds them, and must not be saved.
    """
    watched, found = watches[rows.model], {row.pk: row for row in rows}
    types = [f"{watched.kind}.{verb}" for verb in ("added", "changed", "removed")]
    for entry in Entry.objects.filter(type__in=types, time__gt=moment).only("type", "line").order_by("-seq"):
        key, changes = entry.facts["id"], entry.facts.get("changes", {})
        if entry.type.endswith(".added"):
            found.pop(key, None)
            continue
        values = {name: value for name, value in entry.facts["values"].items() if name in watched.fields}
        values |= {name: changes[name]["before"] for name in values if name in changes}
        found[key] = rows.model(pk=key, **values)
    return list(found.values())


def _removed(sender: type[Model], instance: Model, **kwargs: Any) -> None:
    watches[sender].record("removed", instance)
