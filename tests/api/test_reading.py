import pytest

from reviews.hosts.protocol import Verdict
from reviews.reviewing import retention
from reviews.reviewing.signing import sign_review
from tests.support.pipeline import ask, drafted, logged, work

FILES = {"a.txt": "a\n", "b.txt": "b\n", "c.txt": "c\n"}


@pytest.fixture
def first(repository, git_repo):
    return drafted(repository, git_repo.open_pull(FILES))


@pytest.fixture
def push(repository, git_repo, first):
    def push(files):
        git_repo.commit("main", {f"base-{len(git_repo.heads(first.pull.ref))}.txt": "The base's own.\n"})
        git_repo.push(first.pull.ref, files)
        git_repo.rebase(first.pull.ref)
        return drafted(repository, first.pull.ref)

    return push


def changes(client, review, since=""):
    answer = client.get(f"/api/v1/reviews/{review.pk}/changes/", {"since": since}).json()
    return answer["since"], {each["path"]: each["is_read"] for each in answer["files"]}


def put(client, review, *paths):
    return client.put(f"/api/v1/reviews/{review.pk}/read/", {"paths": paths})


def test_marks_are_a_persons_own_and_last_until_their_files_change(api, first, push, lead, colead):
    client = api(lead)
    assert changes(client, first, "last") == (None, dict.fromkeys(FILES, False))
    assert put(client, first, "a.txt", "b.txt").status_code == 204
    assert changes(api(colead), first) == (None, dict.fromkeys(FILES, False))

    second = push({"b.txt": "B\n"})
    assert changes(client, second) == (None, {"a.txt": True, "b.txt": False, "c.txt": False})
    assert changes(client, second, "last") == (first.head_sha, {"b.txt": False})
    assert changes(api(colead), second, "last")[0] is None

    put(client, second, "b.txt")
    assert changes(client, push({"c.txt": "C\n"}))[1] == {"a.txt": False, "b.txt": True, "c.txt": False}


def test_a_second_reading_keeps_its_start_until_all_that_is_new_is_marked(api, first, push, lead):
    client = api(lead)
    sign_review(actor=lead, review_id=first.pk, verdict=Verdict.REQUEST_CHANGES)
    work()
    push({"a.txt": "A\n"})
    third = push({"b.txt": None})
    patch = client.get(f"/api/v1/reviews/{third.pk}/changes/?since=last").json()["files"][0]["patch"]
    assert patch.endswith("@@ -1 +1 @@\n-a\n+A\n")
    put(client, third, "a.txt")
    assert changes(client, third, " Last ") == (first.head_sha, {"a.txt": True, "b.txt": False})
    put(client, third, "a.txt", "b.txt")
    assert changes(client, third, "last") == (third.head_sha, {})
    assert changes(client, third, first.head_sha[:8].upper()) == (first.head_sha, {"a.txt": True, "b.txt": True})


def test_a_signature_records_the_marks_that_still_hold(api, first, push, lead):
    put(api(lead), first, "a.txt", "b.txt")
    second = push({"b.txt": "B\n"})
    assert api(lead).post(f"/api/v1/reviews/{second.pk}/sign/", {"verdict": "approve"}).status_code < 300
    assert logged("approval.decided")[-1].facts["read"] == {"marked": ["a.txt"], "files": 3}


def test_bad_requests_name_their_cause_and_change_nothing(api, first, push, repository, git_repo, lead, outsider):
    client = api(lead)
    put(client, first, "a.txt")
    refused = put(client, first, "b.txt", "nowhere.txt")
    assert (refused.status_code, "nowhere.txt" in refused.text) == (400, True)
    assert client.put(f"/api/v1/reviews/{first.pk}/read/", {"paths": "a.txt"}).status_code == 400
    assert put(api(outsider), first, "a.txt").status_code == 404
    assert changes(client, first)[1] == {"a.txt": True, "b.txt": False, "c.txt": False}

    later = push({"a.txt": "A\n"})
    for since in (later.head_sha, "main", "0"):
        assert client.get(f"/api/v1/reviews/{first.pk}/changes/", {"since": since}).status_code == 400
    queued = ask(repository, git_repo.open_pull(FILES))
    retention.purge(first)
    for review in (queued, first):
        assert client.get(f"/api/v1/reviews/{review.pk}/changes/").status_code == 409
