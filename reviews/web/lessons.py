"""The forms for a repository's or a team's lessons, and saving one of them."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.urls import reverse

from reviews.audit import log
from reviews.errors import Conflict, Invalid, NotFound
from reviews.repositories import lessons
from reviews.repositories.models import Lesson, Repository
from reviews.teams.access import require_owner
from reviews.teams.models import Team, User
from reviews.web.stale import SEEN, guarded


class LessonForm(forms.Form):
    """Only carries the text. The actions check it."""

    text = forms.Field(label="The lesson", required=False, widget=forms.Textarea)


class LessonRefused(Conflict):
    """Holds the form to show again, and the lesson that it belongs under: none for the form that adds one."""

    def __init__(self, detail: str, status: int, form: LessonForm, lesson_id: int | None) -> None:
        super().__init__(detail)
        self.status, self.form, self.lesson_id = status, form, lesson_id


def context_for(holder: Repository | Team, refused: LessonRefused | None) -> dict[str, Any]:
    listed = [
        (lesson, refused.form if refused and refused.lesson_id == lesson.pk else _form(lesson))
        for lesson in holder.lessons.select_related("created_by")
    ]
    route = "web:add_team_lesson" if isinstance(holder, Team) else "web:add_lesson"
    return {"lessons": listed, "lessons_url": reverse(route, args=[holder.pk])}


@log.atomic()
def submit(actor: User, holder: Repository | Team, lesson_id: int | None, data: QueryDict) -> str:
    """Adds a lesson, or changes or removes the one named. Returns what to tell the person."""
    require_owner(actor, lessons.team_of(holder), "change its lessons")
    lesson = holder.lessons.select_for_update().filter(pk=lesson_id).first() if lesson_id is not None else None
    if lesson_id is not None and lesson is None:
        if "remove" in data:
            raise NotFound("That lesson is removed already.")
        detail = "That lesson was removed after you opened it. Your text is below, to add as a new one."
        raise LessonRefused(detail, Conflict.status, LessonForm(data), None)
    form = _form(lesson, data) if lesson else LessonForm(data)
    if not form.is_valid():
        raise LessonRefused(str(form.errors[SEEN][0]), Conflict.status, form, lesson_id)
    text = form.cleaned_data["text"] or ""
    try:
        if lesson is None:
            lessons.add_lesson_to(holder, actor=actor, text=text)
        elif "remove" in data:
            lessons.remove_lesson(actor=actor, lesson_id=lesson.pk)
            return "The lesson is removed."
        else:
            lessons.edit_lesson(actor=actor, lesson_id=lesson.pk, text=text)
    except Invalid as error:
        raise LessonRefused(error.detail, error.status, form, lesson_id) from error
    return "The lesson goes into every review from now on."


def _form(lesson: Lesson, data: QueryDict | None = None) -> LessonForm:
    return guarded(LessonForm, data, initial={"text": lesson.text}, auto_id=False)
