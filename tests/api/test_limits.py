import pytest
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema

from reviews.api import limits
from tests.support.factories import approval_of


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"repository": ', 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b'{"number": 1e999}', 400, "finite"),
        (b"[" * 65 + b"]" * 65, 400, "64 deep"),
        (b"[" * 100_000, 400, "64 deep"),
        (b"[]", 400, "dictionary"),
        (b" " * (limits.MAX_BODY_BYTES + 1), 413, "2,500,000 bytes"),
    ],
    ids=range(7),
)
def test_a_body_past_the_limits_is_refused_with_the_cause(api, lead, body, status, cause):
    response = api(lead).post("/api/v1/reviews/", body, content_type="application/json")
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)


def test_too_many_requests_are_refused_for_that_caller_alone(api, lead, viewer, monkeypatch):
    monkeypatch.setattr(limits, "REQUESTS_PER_MINUTE", 2)
    monkeypatch.setattr(limits.PerMinuteThrottle, "minute", staticmethod(lambda: -lead.pk))
    client = api(lead)
    answers = [client.get("/api/v1/approvals/") for _ in range(3)]
    assert [each.status_code for each in answers] == [200, 200, 429]
    assert int(answers[-1].headers["Retry-After"]) <= 60
    assert api(viewer).get("/api/v1/approvals/").status_code == 200


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Basic abc", "Bearer \xe9"])
def test_without_a_good_token_the_answer_is_401_even_when_signed_in(client, lead, header):
    client.force_login(lead)
    response = client.get("/api/v1/approvals/", headers={"Authorization": header} if header else {})
    assert (response.status_code, set(response.json())) == (401, {"code", "detail"})


@pytest.mark.parametrize("path", ["approvals/7/", "nothing/", "approvals"])
def test_an_unknown_route_is_a_json_404(api, lead, path):
    assert api(lead).post(f"/api/v1/{path}").json()["code"] == "not_found"


def test_lists_come_in_cursor_pages_of_constant_cost(api, lead, team, django_assert_max_num_queries):
    made = {str(approval_of(team).pk) for _ in range(5)}
    client, url, seen = api(lead), "/api/v1/approvals/?page_size=3", set()
    while url:
        with django_assert_max_num_queries(6):
            page = client.get(url).json()
        seen |= {each["id"] for each in page["results"]}
        url = page["next"]
    assert seen == made
    assert client.get("/api/v1/approvals/?cursor=cD14").status_code == 400


def test_the_openapi_description_is_valid(client, db):
    validate_schema(SchemaGenerator().get_schema(public=True))
    assert b"/api/v1/approvals/{id}/decisions/" in client.get("/api/v1/schema/").content
