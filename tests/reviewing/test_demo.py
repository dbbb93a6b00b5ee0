import pytest

from portal.demo import history
from reviews.connections.repositories import Change, store_change


def budget_of(repository):
    repository.refresh_from_db()
    return repository.budget_chars


def test_the_next_start_gives_back_the_budget_that_a_killed_one_withheld(repository, model, monkeypatch):
    usual = budget_of(repository)
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(history, "restore_budget", lambda repository: None)
        with history._unread_by_the_model(repository):
            raise SystemExit
    assert budget_of(repository) == 0

    history.restore_budget(repository)
    assert budget_of(repository) == usual > 0

    store_change(repository, Change({"budget_chars": 0}))  # As a person may.
    history.restore_budget(repository)
    assert budget_of(repository) == 0
