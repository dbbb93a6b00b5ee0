import pytest

from tests.support.factories import UserFactory
from tests.web.accounts.helpers import sign_in, signed_in_as

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("typed", ["Lead", "lead", " LEAD ", "lead@example.invalid", "LEAD@Example.Invalid "])
def test_a_person_signs_in_by_name_or_email_in_any_case(client, typed):
    UserFactory(username="Lead", email="Lead@example.invalid")
    assert sign_in(client, typed).url == "/"
    assert signed_in_as(client) == "Lead"


def test_a_person_with_no_email_signs_in(client):
    UserFactory(username="lead", email="")
    sign_in(client, "lead")
    assert signed_in_as(client) == "lead"


def test_the_admin_site_uses_the_same_sign_in(client, admin):
    assert client.get("/admin/").url == "/accounts/login/?next=/admin/"
    assert client.get("/admin/login/", follow=True).status_code == 200
    sign_in(client, "admin")
    assert client.get("/admin/").status_code == 200
