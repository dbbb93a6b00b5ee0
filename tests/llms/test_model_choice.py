from io import StringIO

import pytest
from django.core.management import call_command

from reviews.errors import Refusal
from reviews.llms.profiles import model_for, profiles_in_use
from reviews.repositories.access import get_repository
from reviews.teams.model_profiles import ModelProfile
from tests.support.model_server import ModelServer
from tests.support.pipeline import BUGGY, drafted


def run(*arguments):
    call_command(*arguments, stdout=(printed := StringIO()))
    return printed.getvalue()


def test_a_repositorys_choice_comes_before_its_teams_and_the_environments(repository, settings):
    def chosen():
        model = model_for(get_repository(None, repository.name))
        return model.name, model.fallback and model.fallback.name

    settings.REVIEW_MODEL = "default"
    for name in ("teams", "spare", "own"):
        run("model", "add", name.title(), "--model", name)
    assert chosen() == ("default", None)
    run("model", "team", repository.team.name, "--model", "teams", "--fallback-model", "spare")
    assert chosen() == ("teams", "spare")
    run("repo", "set", repository.name, "--model", " OWN ")
    assert chosen() == ("own", None)
    run("model", "add", "unused", "--model", "unused")
    assert [each.name for each in profiles_in_use()] == ["Own", "Spare", "Teams"]
    with pytest.raises(Refusal, match=f"chosen by {repository.name}"):
        run("model", "remove", "own")
    run("repo", "set", repository.name, "--model", "")
    assert chosen() == ("teams", "spare")


def test_code_goes_only_to_the_model_that_its_repository_names(repository, git_repo, model, monkeypatch):
    monkeypatch.setenv("REVIEW_MODEL_KEY", "own-key")
    with ModelServer() as own:
        run("model", "add", "own", "--model", "openai:own", "--url", own.url)
        run("repo", "set", repository.name, "--model", "own")
        review = drafted(repository, git_repo.open_pull({"run.py": BUGGY}))

    assert (review.status, review.model, model.requests) == ("waiting", "openai:own", [])
    assert own.requests[0].headers["authorization"] == "Bearer own-key"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "openai:"], "model's name"),
        (["--model", "azure:big"], "address of your resource"),
        (["--model", "a", "--url", "127.0.0.1:8000"], "whole address"),
        (["--model", "a", "--url", "http://me:secret@127.0.0.1"], "no password or key"),
        (["--model", "a", "--context", "100"], "16384"),
        (["--model", "a", "--input-price", "NaN"], "decimal number"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(db, options, cause):
    with pytest.raises(Refusal, match=cause):
        run("model", "add", "bad", *options)
    assert not ModelProfile.objects.exists()
