"""Lessons: advice that goes to the model in every review of one repository, or of all of a team's."""

from django.db.models import Q, QuerySet

from reviews.approvals.choices import tidy
from reviews.audit import log
from reviews.errors import Invalid, NotFound
from reviews.repositories.models import Lesson, Repository
from reviews.teams.access import may_read, require_owner
from reviews.teams.models import Team, User

MAX_LESSONS = 200
MAX_LESSON_CHARS = 1000


def _checked(text: str) -> str:
    text = tidy(text).strip()
    if not 0 < len(text) <= MAX_LESSON_CHARS:
        raise Invalid(f"A lesson needs between 1 and {MAX_LESSON_CHARS:,} characters.")
    return text


def team_of(holder: Repository | Team) -> Team:
    return holder if isinstance(holder, Team) else holder.team


def add_lesson(*, actor: User, repository: Repository, text: str) -> Lesson:
    return add_lesson_to(repository, actor=actor, text=text)


@log.atomic()
def add_lesson_to(holder: Repository | Team, *, actor: User, text: str) -> Lesson:
    require_owner(actor, team_of(holder), "add a lesson")
    text = _checked(text)
    if same := holder.lessons.filter(text__iexact=text).first():
        return same
    if holder.lessons.count() >= MAX_LESSONS:
        raise Invalid(f"{holder} has {MAX_LESSONS} lessons, which is the limit. Remove or merge some first.")
    return holder.lessons.create(text=text, created_by=actor)


def lessons_for(repository_id: int, team_id: int) -> QuerySet[Lesson]:
    return Lesson.objects.filter(Q(repository=repository_id) | Q(team=team_id))


def _own_lesson(actor: User, lesson_id: int) -> Lesson:
    lesson = Lesson.objects.filter(pk=lesson_id).first()
    if lesson is None or not may_read(actor, team_of(lesson.holder).pk):
        raise NotFound("There is no such lesson.")
    require_owner(actor, team_of(lesson.holder), "change its lessons")
    return lesson


@log.atomic()
def edit_lesson(*, actor: User, lesson_id: int, text: str) -> Lesson:
    lesson = _own_lesson(actor, lesson_id)
    lesson.text = _checked(text)
    lesson.save()
    return lesson


@log.atomic()
def remove_lesson(*, actor: User, lesson_id: int) -> None:
    _own_lesson(actor, lesson_id).delete()
