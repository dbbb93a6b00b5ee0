import json
from decimal import Decimal

import pytest

from reviews.audit.models import Entry
from reviews.jobs.kinds import Kind
from reviews.repositories.models import Repository
from reviews.teams.model_profiles import ModelProfile
from reviews.web.admin.base import page_of
from tests.support.model_server import Call, ModelServer, Reply, calls, turns
from tests.support.pipeline import work

ADD = "/admin/teams/modelprofile/add/"


def test_a_model_is_logged_and_its_key_is_neither_logged_nor_shown(client, save):
    save(ADD, name="Large", spec=" openai:big ", key="sk-hidden\r\n", input_price="1.25", context_tokens="32768")
    profile = ModelProfile.objects.get()
    save(page_of(profile), output_price="10")

    chosen = ModelProfile.objects.get().model_settings()
    assert (chosen.name, chosen.api_key, chosen.context_tokens) == ("openai:big", "sk-hidden", 32768)
    assert (chosen.input_price, chosen.output_price) == (Decimal("1.25"), 10)
    entries = Entry.objects.filter(type__startswith="model.").order_by("pk")
    assert [entry.type for entry in entries] == ["model.added", "model.changed"]
    seen = json.dumps(list(entries.values()), default=str) + client.get(page_of(profile)).text
    assert "sk-hidden" not in seen and profile.sealed_key not in seen


@pytest.mark.parametrize("change", [{"url": "http://127.0.0.1:9"}, {"spec": "anthropic:big"}])
def test_a_stored_key_does_not_follow_a_model_to_another_server(save, change):
    save(ADD, name="Large", spec="openai:big", key="sk-hidden")
    page = page_of(ModelProfile.objects.get())

    assert "sent only to its own server" in save(page, **change).text
    save(page, **change, remove_key="on")
    assert ModelProfile.objects.get(**change).sealed_key == ""


@pytest.mark.parametrize(
    ("last", "said"), [(Reply("ready"), "read its result"), (Reply("<b>", fault=400), "&lt;b&gt;")]
)
def test_a_worker_makes_the_test_buttons_round_trip(transactional_db, client, last, said):
    with ModelServer(turns(calls(Call("get_ci_status")), last)) as server:
        profile = ModelProfile.objects.create(name="Own", spec="openai:own", url=server.url)
        page = client.post(page_of(profile, "do", "test")).url
        assert ("Refresh" in client.get(page), server.requests) == (True, [])
        work(Kind.MODEL_CHECK)
    ended = client.get(page)
    assert said in ended.text and "Refresh" not in ended and len(server.requests) == 2


def test_deleting_a_model_that_is_in_use_names_what_uses_it(client, team):
    profile = ModelProfile.objects.create(name="Large", spec="openai:big")
    repository = Repository.objects.create(name="app", team=team, kind="git", url="/srv/app", fallback_model=profile)
    team.model = profile
    team.save()

    answer = client.post(page_of(profile, "delete"), {"post": "yes"})
    assert answer.status_code == 200 and "“Large” cannot be deleted while these use it" in answer.text
    assert page_of(team) in answer.text and page_of(repository) in answer.text
    assert ModelProfile.objects.exists()
