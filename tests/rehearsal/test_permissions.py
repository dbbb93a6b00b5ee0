"""Each permission and setting is taken away in turn. The rehearsal names it, runs what it can, and tidies up."""

import pytest

from reviews.rehearsal.steps import STEPS
from tests.rehearsal.stage import TIDY

ALL = {"pull_requests": "write", "contents": "write", "statuses": "write"}
POSTS = "comment suggest request_changes approve"
NAMES = {step.name: step.act.__name__ for step in STEPS} | {"Tidy up": "tidy"}


def portal(**grant):
    return lambda stage: stage.portal_has(stage.token_of("bot", **grant))


def fine_grained(**changes):
    return portal(permissions={**ALL, "actions": "read", **changes})


def app(**changes):
    def install(stage):
        credential = stage.repo.install_app({**ALL, "checks": "read", **changes})
        stage.portal_has(credential.secret, credential.app_id)

    return install


def author(**grant):
    return lambda stage: stage.author_has(stage.token_of("author", **grant))


def host(**settings):
    return lambda stage: vars(stage.repo.forge).update(settings)


def reader(stage):
    stage.repo.allow_statuses(False)


def unprotected(stage):
    stage.repo.unprotect("main")


def requiring(context):
    return lambda stage: stage.repo.protect("main", [context])


def case(kind, name, take_away, failed, words, *, quick=False):
    return pytest.param(kind, take_away, failed, words, id=f"{kind}: {name}", marks=[] if quick else pytest.mark.slow)


READS = "read_pull read_people follow_rebase read_protection"
UNGATED, AUTHOR = "read_protection merge_too_soon", "AUTHOR_TOKEN needs"
CASES = [
    case("github", "pulls", fine_grained(pull_requests="read"), f"check_access {POSTS}", "requests (read and write)"),
    case("github", "contents", fine_grained(contents=None), f"check_access {READS} read_merge", "Contents (read)"),
    case("github", "resolving", fine_grained(contents="read"), "", "Contents (read and write)"),
    case("github", "statuses", fine_grained(statuses="read"), "shut_gate", "Commit statuses (read and write)"),
    case("github", "actions", fine_grained(actions=None), "", "Actions (read)"),
    case("strict github", "an App's checks", app(checks=None), "check_access", "Checks (read)"),
    case("github", "scope", portal(scopes="gist"), "sign_in", "scope `repo`"),
    case("github", "role", reader, "request_changes shut_gate", "role Write"),
    case("github", "author's contents", author(permissions={**ALL, "contents": "read"}), "open_pull", AUTHOR),
    case("github", "author's pulls", author(permissions={**ALL, "pull_requests": "read"}), "open_pull", AUTHOR),
    case("github", "author's role", author(role="read"), "open_pull", AUTHOR),
    case("github", "protection", unprotected, UNGATED, "add the check `countersign/main`", quick=True),
    case("github", "the base's status", requiring("countersign"), "", "green from another base branch"),
    case("github", "no bypass", author(role="admin"), "merge_too_soon", "Do not allow bypassing"),
    case("github", "one approver", host(approvals_needed=2), "merge", "no other reviewer"),
    case("gitlab", "scope", portal(scopes=["read_api"]), f"check_access {POSTS} shut_gate", "scope `api`"),
    case("gitlab", "Reporter", portal(role="guest"), f"check_access {READS} read_checks {POSTS} shut_gate", "Reporter"),
    case("gitlab", "Developer", reader, "request_changes approve shut_gate", "role Developer"),
    case("gitlab", "author's scope", author(scopes=["read_api"]), "open_pull", AUTHOR),
    case("gitlab", "author's role", author(role="reporter"), "open_pull", AUTHOR),
    case("gitlab", "allowed to merge", author(role="developer"), "merge_too_soon", '"Allowed to merge"'),
    case("gitlab", "protection", unprotected, UNGATED, '"Pipelines must succeed"'),
    case("gitlab", "requests for changes", host(can_request_changes=False), "", "has no such verdict"),
    case("gitlab", "rebase", host(rebase_fails=True), "rebase", "Rebase failed"),
    case("gitea", "write access", reader, "request_changes approve shut_gate", "account write access"),
    case("gitea", "author's scope", author(scopes=["read:repository", "read:user"]), "open_pull", AUTHOR),
]


@pytest.mark.parametrize(("kind", "take_away", "failed", "words"), CASES)
def test_what_is_missing_is_named(stage, take_away, failed, words):
    take_away(stage)
    played = stage.rehearse()
    assert {NAMES[name] for name in played.steps("FAILED")} == set(failed.split())
    assert words in played.output and played.passed == (not failed)
    assert stage.left() == TIDY
