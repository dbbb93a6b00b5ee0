import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviews.hosts.locate import locate
from reviews.hosts.protocol import Location
from tests.support.git_repo import GitRepo


@pytest.mark.parametrize(
    "text",
    [
        "https://github.com/acme/app",
        "  https://GitHub.com/acme/app.git/ \r\n",
        "HTTP://www.github.com:80//acme/app/",
        "github.com/acme/app",
        "<https://github.com/acme/app>",
        "git@github.com:acme/app.git",
        "github.com:acme/app",
        "ssh://git@ssh.github.com:443/acme/app.git",
        "git+https://github.com/acme/app.git",
        "https://github.com/acme/app/pull/12/files?w=1#diff-abc",
        "https://github.com/acme/app/blob/main/docs/read%20me.md",
        "https://user:secret@github.com/acme/app",
        "user:secret@github.com/acme/app",
        "https://api.github.com/repos/acme/app",
    ],
)
def test_every_way_to_write_a_github_repository_is_the_same_one(text):
    assert locate(text) == Location("github", "acme/app", "https://github.com/acme/app", "https://api.github.com")


@pytest.mark.parametrize(
    "text",
    [
        "https://gitlab.com/acme/platform/app",
        "git@gitlab.com:acme/platform/app.git",
        "https://gitlab.com/acme/platform/app/-/merge_requests/3/diffs",
        "https://gitlab.com/acme/platform/app/merge_requests/3",
        "gitlab.com/acme/platform/app/-/blob/main/a.py?ref_type=heads",
    ],
)
def test_gitlab_keeps_its_subgroups(text):
    found = locate(text)

    assert (found.kind, found.name, found.api_url) == ("gitlab", "acme/platform/app", "https://gitlab.com/api/v4")


@pytest.mark.parametrize(
    ("text", "kind", "api_url", "root", "api"),
    [
        ("https://code.test/acme/app/pull/1", None, "", "https://code.test", "/api/v3"),
        ("https://code.test/acme/app/-/tree/main", None, "", "https://code.test", "/api/v4"),
        ("https://code.test/git/acme/app/pulls/1/files", None, "", "https://code.test/git", "/api/v1"),
        ("https://code.test/acme/app/src/branch/main/a/-/b", "gitea", "", "https://code.test", "/api/v1"),
        ("code.test/git/acme/app", " Forgejo ", "", "https://code.test/git", "/api/v1"),
        ("codeberg.org/acme/app/wiki/Home", None, "", "https://codeberg.org", "/api/v1"),
        ("ssh://git@gitea.corp.test:2222/acme/app.git", None, "", "https://gitea.corp.test", "/api/v1"),
        ("gitlab.corp.test:8443/acme/app", None, "", "https://gitlab.corp.test:8443", "/api/v4"),
        ("http://[::1]:3000/acme/app", "gitea", "", "http://[::1]:3000", "/api/v1"),
        ("localhost:3000/acme/app", "gitea", "", "http://localhost:3000", "/api/v1"),
        ("https://code.test/gl/acme/app", None, "https://code.test/gl/api/v4/", "https://code.test/gl", "/api/v4"),
        ("git@code.test:acme/app", "gitea", "http://u:secret@code.test:3000", "http://code.test:3000", "/api/v1"),
        ("http://127.0.0.1:9/acme/app", "github", "http://127.0.0.1:9", "http://127.0.0.1:9", ""),
    ],
)
def test_a_self_hosted_server_and_its_api_are_found(text, kind, api_url, root, api):
    found = locate(text, kind, api_url)

    assert (found.name, found.url, found.api_url) == ("acme/app", f"{root}/acme/app", root + api)


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("  ", None, "Give the repository's URL"),
        ("https://u:secret@code.test/acme/app", None, "under “Host”, or give a command --host git"),
        ("https://u:secret@github.com/acme", None, "an owner and a repository"),
        ("https://u:secret@github.com:port/acme/app", None, "invalid host name or port"),
        ("https://github.com/acme/app", "gitlab", "is a github host"),
        ("https://github.com/acme/app", "svn", "not a known host"),
        ("https://github.com/acme/app", "git", "give its path"),
        ("https://github.com/acme/%2e%2e", None, "only letters"),
        ("https://github.com/acme/a%2Fb%3F", None, "only letters"),
        ("ftp://github.com/acme/app", None, "must begin with"),
        ("https://github.com/acme/app\nmore", None, "one line"),
        ("acme/app", "github", "full URL"),
        ("acme/app", None, "no folder"),
    ],
)
def test_a_bad_address_gets_its_cause_and_never_its_password_back(text, kind, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        locate(text, kind)

    assert "secret" not in str(raised.value)


def test_a_local_repository_is_named_after_its_folder(tmp_path, monkeypatch):
    repo = GitRepo(tmp_path.resolve() / "my.app")
    (repo.path / "src").mkdir()
    monkeypatch.chdir(tmp_path)

    for text in ("my.app", "./my.app/", f"{repo.url}/.git", repo.path.as_uri(), "my.app/src/.."):
        assert locate(text) == Location("git", "my.app", repo.url)
    with pytest.raises(ValueError, match=f"give {repo.url}"):
        locate("my.app/src")


pieces = st.sampled_from(["https://", "git@", "github.com", "a.test", "/", ":", "acme", "/-/", "[", "%", ".git", "~"])


@given(
    st.lists(pieces | st.text("a1.@ \\?#é]\0", max_size=3), max_size=8).map("".join),
    st.sampled_from([None, "gitea", "gitlab"]),
)
def test_any_text_is_refused_or_located_for_good(text, kind):
    try:
        found = locate(text, kind)
    except ValueError:
        return
    assert locate(found.url, found.kind, found.api_url) == found
