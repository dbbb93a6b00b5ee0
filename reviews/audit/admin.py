from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.functional import cached_property

from reviews.audit.models import Entry


class NewestOnly(Paginator):
    """Counting a long log is slow. The audit page reaches all of it."""

    @cached_property
    def count(self) -> int:
        return len(self.object_list.values_list("seq")[:10_000])  # type: ignore[attr-defined]


@admin.register(Entry)
class EntryAdmin(admin.ModelAdmin):
    list_display = ["seq", "time", "type", "outcome", "who"]
    list_filter = ["outcome", "type"]
    fields = ["seq", "time", "type", "outcome", "who", "line"]
    ordering = ["-seq"]
    sortable_by = ["seq"]
    paginator = NewestOnly
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    actions = None

    def who(self, entry: Entry) -> str:
        return entry.data["actor"] or "the system"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entry]:
        return Entry.objects.defer("words", "leaf")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission
