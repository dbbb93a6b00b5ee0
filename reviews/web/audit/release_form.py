"""A range or a commit, as people type it."""

import re
from collections.abc import Mapping
from typing import Any

from django import forms

from reviews.errors import Refusal
from reviews.oversight import dates, history
from reviews.oversight.filters import ZonedForm
from reviews.releases.ranges import MAX_REF_CHARS, Release, commit_row, release_of
from reviews.repositories.models import Repository

ENDS = ("from", "to")
_DOTS = re.compile(r"\s*\.{2,3}\s*")  # Git allows no ref to hold two in a row.


def is_asked_for(query: Mapping[str, Any]) -> bool:
    """`from` and `to` also name the dates of a list of merges, and keep that meaning where they can have it."""
    ends = [text for name in ENDS if (text := query.get(name, "").strip()[:MAX_REF_CHARS])]
    is_plain = query.get("view") == "release" or query.get("commit", "").strip()
    return bool(is_plain) or any(".." in text or not dates.is_date(text) for text in ends)


class ReleaseForm(ZonedForm):
    """Without a `repository`, it asks for one by name."""

    def __init__(self, query: Mapping[str, Any], repository: Repository | None = None) -> None:
        super().__init__(query, label_suffix="")
        self.repository, self.status = repository, 400
        if repository is None:
            self.fields["repository"] = forms.CharField(max_length=500, required=False)
        for name, label in (("from", "After"), ("to", "Up to"), ("commit", "Or one commit alone")):
            self.fields[name] = forms.CharField(label=label, max_length=2 * MAX_REF_CHARS, required=False)

    def clean_repository(self) -> str:
        if name := self.cleaned_data["repository"].strip("/"):
            found = Repository.objects.select_related("team")
            named = list(found.filter(name__iexact=name) or found.filter(pk__in=history.ids_named("repository", name)))
            if len(named) != 1:
                raise forms.ValidationError(
                    f"Several repositories were once named “{name}”. Give the present name."
                    if named
                    else f"There is no repository named “{name}”."
                )
            self.repository = named[0]
        return name

    def release(self) -> Release | None:
        """None if nothing is asked yet, or if it is refused, which `errors` then explains. It may ask the host."""
        if not self.is_valid():
            return None
        typed = {name: text for name in (*ENDS, "commit") if (text := self.cleaned_data[name])}
        if not typed:
            return None
        whole = next((name for name, text in typed.items() if _DOTS.search(text)), None)
        if self.repository is None:
            self.add_error("repository", "Name the repository.")
        elif len(typed) > 1 and (whole or "commit" in typed):
            self.add_error(whole or "commit", "Give one range or one commit, and leave the other fields empty.")
        else:
            start, end = _DOTS.split(typed[whole], maxsplit=1) if whole else (typed.get(name, "") for name in ENDS)
            try:
                if "commit" in typed and not whole:
                    return _alone(self.repository, typed["commit"])
                return release_of(self.repository, start, end)
            except Refusal as refusal:
                self.status = refusal.status
                at_fault = "from" if _names(refusal, start) and not _names(refusal, end) else "to"
                self.add_error(whole or ("commit" if "commit" in typed else at_fault), refusal.detail)
        return None

    @property
    def is_of_one_commit(self) -> bool:
        text = self.cleaned_data.get("commit", "")
        return bool(text) and not _DOTS.search(text)


def _alone(repository: Repository, ref: str) -> Release:
    row = commit_row(repository, ref)
    return Release(repository, "", ref, [row], row.parent)


def _names(refusal: Refusal, ref: str) -> bool:
    return bool(ref and re.search(rf"(?:^|named |commit )'?{re.escape(ref)}'?\.?(?: |$)", refusal.detail))
