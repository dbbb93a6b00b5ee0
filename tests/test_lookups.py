import uuid

import pytest
from django.db import connection
from django.forms import model_to_dict

from reviews.lookups import Lookup
from reviews.pulls.access import all_reviews
from reviews.pulls.models import PullRequest, Repository, Review
from reviews.teams.models import Team

by_id = Lookup(all_reviews(), "pk")
by_repository = Lookup(all_reviews(), "pull__repository")


@pytest.fixture
def review(db):
    repository = Repository.objects.create(name="app", team=Team.objects.create(name="web"), kind="git", url="/app")
    pull = PullRequest.objects.create(repository=repository, number=1, title="100% é", seen_at=repository.created_at)
    return Review.objects.create(pull=pull, checks=[{"name": "ci", "state": "passed"}])


def everything_about(review):
    rows = (review, review.pull, review.repository, review.repository.team)
    return [review.pk, review.approval, *map(model_to_dict, rows)]


def test_a_lookup_gives_what_the_query_gives_in_one_round_trip(review, django_assert_num_queries):
    expected = everything_about(all_reviews().get())

    with django_assert_num_queries(2):
        found = [*by_id([review.pk]), *by_repository([review.pull.repository_id])]
        assert [everything_about(each) for each in found] == [expected, expected]


def test_it_takes_any_number_of_keys(review):
    missing = uuid.uuid4()

    assert [by_id(keys) for keys in ([], [missing], [missing, review.pk])] == [[], [], [review]]


def test_the_statement_is_kept_and_its_result_is_not(review):
    by_id([review.pk])
    review.change(note="Changed.")

    assert by_id([review.pk])[0].note == "Changed."
    with connection.cursor() as cursor:
        cursor.execute("SELECT max(generic_plans + custom_plans) FROM pg_prepared_statements")
        assert cursor.fetchone()[0] >= 2
