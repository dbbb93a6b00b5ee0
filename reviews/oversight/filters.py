"""The log's filters, read alike from a page's URL, the API's and an export's."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cache
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone

from reviews.audit import tree
from reviews.audit.events import Event, Outcome
from reviews.audit.models import Entry
from reviews.audit.words import words_in
from reviews.errors import Invalid
from reviews.oversight import dates, history, search

LARGEST = 2**63 - 1
OTHER_NAMES = {"actor": "person", "type": "event", "from": "since", "to": "until", "search": "q", "repo": "repository"}
OUTCOME_CHOICES = [("", "Any outcome"), *((each.value, str(each.label)) for each in Outcome)]
EVENT_GROUPS = {
    "approval": "Approvals",
    "review": "Reviews",
    "pull": "Pull requests",
    "account": "Sign-in",
    "log": "The log itself",
}


@cache
def event_choices() -> list[Any]:
    groups: dict[str, list[tuple[str, str]]] = {}
    for event in Event:
        group = EVENT_GROUPS.get(event.partition(".")[0], "People and settings")
        groups.setdefault(group, []).append((event.value, str(event.label)))
    return [("", "Any event"), *groups.items()]


class PeriodField(forms.CharField):
    def clean(self, value: Any) -> dates.Period | None:
        text = super().clean(value)
        try:
            return dates.period(text) if text else None
        except Invalid as error:
            raise forms.ValidationError(error.detail) from None


class AnyCaseChoiceField(forms.ChoiceField):
    def to_python(self, value: Any) -> str:
        return str(value or "").strip().lower()


class NumberField(forms.IntegerField):
    widget = forms.TextInput

    def to_python(self, value: Any) -> int | None:
        return super().to_python(str(value or "").strip().lstrip("#!"))


@dataclass(frozen=True)
class Page:
    entries: list[Entry]  # Newest first.
    newer: bool
    older: bool


class ZonedForm(forms.Form):
    """A form whose dates are read in the zone that its URL names, so that a link shows everyone the same rows."""

    tz = forms.CharField(
        label="Time zone", required=False, max_length=64, help_text="For the dates, such as Europe/Berlin."
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.zone: tzinfo = timezone.get_current_timezone()
        with suppress(Invalid):  # Then `clean_tz` reports it.
            self.zone = dates.zone_named(self.data.get("tz") or str(self.zone))

    def clean_tz(self) -> str:
        try:
            return str(dates.zone_named(self.cleaned_data["tz"] or "UTC"))
        except Invalid as error:
            raise forms.ValidationError(error.detail) from None

    def full_clean(self) -> None:
        with timezone.override(self.zone):
            super().full_clean()


class DatedFilters(ZonedForm):
    """Optional filters from a URL, with a period. `given` holds those that were set."""

    since = PeriodField(label="From", max_length=60, help_text="A month, week, day or time, included.")
    until = PeriodField(label="To", max_length=60, help_text="A month, week, day or time, included.")

    def __init__(self, query: Mapping[str, Any]) -> None:
        given = {OTHER_NAMES.get(name, name): str(query[name]).strip() for name in query}
        self.given = {name: given[name] for name in self.base_fields if given.get(name)}
        if self.given.keys() & {"since", "until"}:
            self.given.setdefault("tz", timezone.get_current_timezone_name())
        super().__init__(self.given, label_suffix="")
        for field in self.fields.values():
            field.required = False

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until[1] <= since[0]:
            self.add_error("until", "The end date lies before the start date.")

    def wanted(self) -> dict[str, Any]:
        """Returns the cleaned filters, or raises Invalid with every fault."""
        if not self.is_valid():
            raise Invalid(" ".join(f"{name}: {errors[0]}" for name, errors in self.errors.items()))
        return self.cleaned_data


class Filters(DatedFilters):
    q = forms.CharField(label="Search", max_length=300, help_text="Words in an entry, or in a text that it cites.")
    person = forms.CharField(max_length=200, help_text="The name that they had at the time.")
    team = forms.CharField(max_length=200, help_text="A present or former name.")
    repository = forms.CharField(max_length=500, help_text="A present or former name.")
    pull = NumberField(label="Pull request", min_value=0, max_value=LARGEST, help_text="Its number.")
    event = AnyCaseChoiceField(choices=event_choices, help_text="A type, such as approval.decided.")
    outcome = AnyCaseChoiceField(choices=OUTCOME_CHOICES, help_text="ok, refused or failed.")
    review = forms.CharField(max_length=200, help_text="A review's id.")
    approval = forms.CharField(max_length=200, help_text="An approval's id.")

    def clean_q(self) -> str:
        text = self.cleaned_data["q"]
        if text and not words_in(text):
            raise forms.ValidationError("Search needs at least one letter or digit.")
        return text

    def _unsearched(self) -> QuerySet[Entry]:
        wanted = self.wanted()
        exact = {
            "actor": wanted["person"].removeprefix("@").lower(),
            "type": wanted["event"],
            "outcome": wanted["outcome"],
            "pull": wanted["pull"],
            "review": wanted["review"].lower(),
            "approval": wanted["approval"].lower(),
        }
        where = Q(**{column: value for column, value in exact.items() if value not in ("", None)})
        for kind in ("team", "repository"):
            if wanted[kind]:
                where &= Q(**{f"{kind}_id__in": history.ids_named(kind, wanted[kind])})
        if wanted["since"]:
            where &= Q(seq__gte=_first_from(wanted["since"][0]))
        if wanted["until"]:
            where &= Q(seq__lt=_first_from(wanted["until"][1]))
        return Entry.objects.filter(where).defer("words")

    def entries(self) -> QuerySet[Entry]:
        entries = self._unsearched()
        return search.matching(entries, self.cleaned_data["q"]) if self.cleaned_data["q"] else entries

    def page(self, size: int, *, before: int | None = None, after: int | None = None) -> Page:
        entries = self._unsearched().order_by("-seq")
        if after is not None:
            entries = entries.filter(seq__gt=after).order_by("seq")
        elif before is not None:
            entries = entries.filter(seq__lt=before)
        text = self.cleaned_data["q"]
        found = search.first_matching(entries, text, size + 1) if text else list(entries[: size + 1])
        if after is not None:
            return Page(found[:size][::-1], newer=len(found) > size, older=True)
        return Page(found[:size], newer=before is not None, older=len(found) > size)


class WhoCouldApprove(ZonedForm):
    repository = forms.CharField(max_length=500)
    date = PeriodField(label="On", max_length=60, required=False)

    def clean_repository(self) -> list[int]:
        name = self.cleaned_data["repository"]
        if found := history.ids_named("repository", name):
            return found
        raise forms.ValidationError(f"The log knows of no repository named “{name}”.")

    def clean_date(self) -> dates.Period:
        return self.cleaned_data["date"] or dates.period("today")


def _first_from(moment: datetime) -> int:
    seq = Entry.objects.filter(time__gte=moment).order_by("time", "seq").values_list("seq", flat=True).first()
    return tree.size() if seq is None else seq


def position(query: Mapping[str, Any], name: str) -> int | None:
    text = str(query.get(name, "")).strip()
    if text and not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise Invalid(f"{name} must be a whole number, 0 or more.")
    return int(text) if text else None
