import pytest

from reviews.hosts.protocol import Branch


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_the_default_branch_is_read_as_it_is_now(request, kind):
    repo = request.getfixturevalue(kind).create_repo()
    for text in ("one\n", "two\n"):
        tip = repo.commit_to_main({"a.txt": text})
        assert repo.host().default_branch() == Branch("main", tip)
    del repo.branches["main"]
    assert repo.host().default_branch() is None
