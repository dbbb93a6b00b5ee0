import uuid

import pytest
from django.db import connection
from django.db.models import Count
from django.forms import model_to_dict

from reviews.prepared import among, prepared
from reviews.pulls.access import all_reviews
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from reviews.teams.models import Team

TITLE = "100% é $1 %s '"


@pytest.fixture
def review(db):
    repository = Repository.objects.create(name="app", team=Team.objects.create(name="web"), kind="git", url="/app")
    pull = PullRequest.objects.create(repository=repository, number=1, title=TITLE, seen_at=repository.created_at)
    return Review.objects.create(pull=pull, checks=[{"name": "ci", "state": "passed"}])


@prepared
def with_ids(ids):
    return all_reviews().filter(among("pk", ids))


def everything_about(review):
    rows = (review, review.pull, review.repository, review.repository.team)
    return [review.pk, review.approval, *map(model_to_dict, rows)]


def test_it_gives_what_the_query_gives_in_one_round_trip(review, django_assert_num_queries):
    expected = everything_about(all_reviews().get())

    with django_assert_num_queries(1):
        assert [everything_about(each) for each in with_ids([review.pk])] == [expected]


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: rows.only("note"),
        lambda rows: rows.values("checks", "created_at").annotate(n=Count("*")),
        lambda rows: rows.values_list("pull__title", "id"),
        lambda rows: rows.values_list("checks", flat=True),
    ],
)
def test_rows_of_every_shape_match_the_querys_and_text_stays_text(review, shape):
    def build(title, number):
        return shape(Review.objects.filter(pull__number=number, pull__title=title, pull__title__startswith=TITLE))

    assert prepared(build)(TITLE, 1) == list(build(TITLE, 1)) != []
    assert prepared(build)("' OR true --", 1) == []


def test_a_list_may_have_any_length(review):
    missing = uuid.uuid4()

    assert [with_ids(ids) for ids in ([], [missing], [missing, review.pk])] == [[], [], [review]]


def test_the_plan_is_kept_and_the_result_is_not(review):
    with_ids([review.pk])
    review.change(note="Changed.")

    assert with_ids([review.pk])[0].note == "Changed."
    with connection.cursor() as cursor:
        cursor.execute("SELECT max(generic_plans), max(custom_plans) FROM pg_prepared_statements")
        kept, afresh = cursor.fetchone()
    assert (kept >= 2, afresh) == (True, 0)
