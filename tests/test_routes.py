"""Every route against every role. A route that is not listed here fails the suite."""

import re
from functools import partial

import pytest
from django.contrib import admin as django_admin
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from reviews.audit import checkpoints
from reviews.audit.texts import store_text
from reviews.repositories.lessons import add_lesson
from reviews.teams.models import TokenScope, User
from reviews.teams.tokens import issue_token
from reviews.threads.models import Consultation, PostedFinding
from tests.support.factories import AgentFactory, RuleFactory, approval_of, member
from tests.support.pipeline import BUGGY, drafted, save_changes, sign
from tests.support.record import catch_up

IN, SIGN_IN = "let in", "asked to sign in"
PEOPLE = ("outsider", "viewer", "lead", "senior", "auditor", "admin")
ROLES = ("anonymous", "agent", *PEOPLE)


def access(allowed, otherwise=403, **exceptions):
    return dict.fromkeys(ROLES, otherwise) | {"anonymous": SIGN_IN} | dict.fromkeys(allowed, IN) | exceptions


ANYONE = access(ROLES)
NOBODY_WITHOUT_A_LINK = dict.fromkeys(ROLES, 404)
SIGNED_IN = access(PEOPLE)
ANY_TOKEN = access([*PEOPLE, "agent"])
TEAM_READERS = access(PEOPLE[1:], outsider=404)
OWNERS = access(["lead", "senior"], outsider=404)
OWNERS_AND_ADMINS = OWNERS | {"admin": IN}
SENIORS = access(["senior"], outsider=404)
LOG_READERS = access(["auditor", "admin"])
ADMINS = access(["admin"])
AGENTS = access(["agent"])
ITS_AGENT = access(["agent"], outsider=404)
READERS_AND_ITS_AGENT = TEAM_READERS | {"agent": IN}
ITS_HOLDER = access(["lead"], otherwise=404)
THOSE_WITH_AN_AUTHENTICATOR = access([], otherwise=404)


def each(names, **methods):
    return dict.fromkeys(names.split(), methods)


ROUTES = {
    **each("web:inbox web:repositories insights", GET=SIGNED_IN),
    **each(
        "web:review web:review_live web:remarks web:files web:file web:held_back web:approval_live", GET=TEAM_READERS
    ),
    **each("web:repository web:rules audit:timeline", GET=TEAM_READERS),
    **each("web:approval", GET=TEAM_READERS, POST=OWNERS),
    **each("web:context web:source", GET=OWNERS),
    **each("web:deep_review api:deep-review", GET=OWNERS, POST=OWNERS),
    **each("web:suggestion web:place", GET=TEAM_READERS),
    **each("web:sign web:preview_post web:preview_comment web:reopen web:dismiss", POST=OWNERS),
    **each("web:pull web:commit web:releases", GET=TEAM_READERS),
    **each("web:review_commit", POST=OWNERS_AND_ADMINS),
    **each("web:explain_commit", POST=SENIORS),
    **each("web:settle_finding web:retry_answer", POST=OWNERS),
    **each("web:consult", GET=OWNERS, POST=OWNERS),
    **each("web:consultation", GET=OWNERS | {"senior": 404}),
    **each("web:override", POST=SENIORS),
    **each("web:preview web:mark", POST=TEAM_READERS),
    **each("web:restore web:withdraw web:retry web:add_lesson web:lesson", POST=OWNERS),
    **each("web:team", GET=TEAM_READERS),
    **each("web:repository_settings", GET=SENIORS | {"admin": IN}, POST=SENIORS | {"admin": IN}),
    **each("web:team_defaults", POST=SENIORS | {"admin": IN}),
    **each("web:add_team_lesson web:team_lesson", POST=OWNERS),
    **each("settings_away", GET=SIGNED_IN, POST=SIGNED_IN),
    **each("web:mute web:unmute", POST=OWNERS),
    **each("insights_findings insights_findings_csv insights_spending", GET=SIGNED_IN),
    **each("web:ask web:again", POST=OWNERS_AND_ADMINS),
    **each("web:reassign web:switch_rule", POST=SENIORS),
    **each("web:try_rule web:add_rule", GET=SENIORS | {"admin": IN}, POST=SENIORS | {"admin": IN}),
    **each("audit:log audit:entry audit:approvers audit:receipt audit:export audit:checkpoint", GET=LOG_READERS),
    **each("audit:key metrics", GET=LOG_READERS),
    **each("audit:merges audit:merges_csv audit:merge_summary api:audit-merges", GET=LOG_READERS),
    **each("audit:manifest", GET=LOG_READERS | {"auditor": 404, "admin": 404}),  # Entry 0 is not an export.
    **each("audit:verification audit:reconciliation", GET=LOG_READERS, POST=LOG_READERS),
    **each("web:hide_first_run", POST=ADMINS),
    **each("audit:erase", GET=ADMINS, POST=ADMINS),
    **each(
        "settings settings_security settings_tokens notices:preferences notices:test", GET=SIGNED_IN, POST=SIGNED_IN
    ),
    **each("notices:connect_chat notices:disconnect_chat", POST=SIGNED_IN),
    **each("settings_revoke_token", POST=ITS_HOLDER),
    **each("account_login account_logout account_reset_password", GET=ANYONE, POST=ANYONE),
    **each("account_reset_password_from_key", GET=ANYONE, POST=ANYONE),
    **each("account_reset_password_done account_reset_password_from_key_done", GET=ANYONE),
    **each("account_reauthenticate account_change_password account_set_password", GET=SIGNED_IN, POST=SIGNED_IN),
    **each("mfa_index mfa_reauthenticate mfa_activate_totp", GET=SIGNED_IN, POST=SIGNED_IN),
    **each("mfa_authenticate mfa_generate_recovery_codes", GET=SIGNED_IN, POST=SIGNED_IN),
    **each("mfa_deactivate_totp", GET=THOSE_WITH_AN_AUTHENTICATOR, POST=THOSE_WITH_AN_AUTHENTICATOR),
    **each("mfa_add_webauthn mfa_remove_webauthn mfa_reauthenticate_webauthn", GET=SIGNED_IN, POST=SIGNED_IN),
    **each("mfa_login_webauthn", GET=SIGNED_IN, POST=SIGNED_IN),  # With no passkey, it leads to the sign-in page.
    **each("audit:passkeys audit:pins", GET=LOG_READERS),
    **each("mfa_view_recovery_codes", GET=THOSE_WITH_AN_AUTHENTICATOR),
    **each("accept_invitation api:no-such-route", GET=NOBODY_WITHOUT_A_LINK, POST=NOBODY_WITHOUT_A_LINK),
    **each("openid_connect_login openid_connect_callback", GET=NOBODY_WITHOUT_A_LINK, POST=NOBODY_WITHOUT_A_LINK),
    **each("authors_page", GET=NOBODY_WITHOUT_A_LINK),
    **each("webhook connection_webhook", POST=NOBODY_WITHOUT_A_LINK),
    **each("api:schema", GET=ANYONE),
    **each("api:reviews", GET=SIGNED_IN, POST=OWNERS_AND_ADMINS),
    **each("api:review api:changes api:repository api:audit-commits", GET=TEAM_READERS),
    **each("api:findings", GET=TEAM_READERS),
    **each("api:hand-over web:hand_over", POST=OWNERS),
    **each("api:repositories", GET=SIGNED_IN, POST=ADMINS),
    **each("api:join-connection", POST=ADMINS | {"outsider": 404}),
    **each("api:withdraw-review api:retry api:restore api:sarif api:decisions", POST=OWNERS),
    **each("api:approvals", GET=ANY_TOKEN, POST=AGENTS),
    **each("api:approval", GET=READERS_AND_ITS_AGENT),
    **each("api:settle-finding api:sign api:reopen api:dismiss", POST=OWNERS),
    **each("api:assignee api:override", POST=SENIORS),
    **each("api:explain-commit", POST=SENIORS),
    **each("api:review-commit", POST=OWNERS_AND_ADMINS),
    **each("api:approval-by-key", GET=AGENTS),
    **each("api:withdraw-approval", POST=ITS_AGENT),
    **each("api:reports", GET=READERS_AND_ITS_AGENT, POST=ITS_AGENT),
    **each("api:claims", POST=AGENTS),
    **each("api:teams", GET=SIGNED_IN, POST=ADMINS),
    **each("api:team", GET=TEAM_READERS),
    **each("api:members", GET=TEAM_READERS, POST=ADMINS | {"outsider": 404}),
    **each("api:read"),  # Only PUT, which tests/api/test_reading.py covers.
    **each("api:member"),  # Only DELETE, which tests/api/test_teams.py covers.
    **each("api:audit-entries api:audit-export api:audit-proof api:audit-receipt", GET=LOG_READERS),
    **each("api:audit-checkpoint api:audit-key api:audit-consistency", GET=LOG_READERS),
}

# What tokens of each scope get, when their holder is both a senior and an admin. A route that is not here refuses them.
# The last column is a token with no scope that is limited to another repository.
LIMITED = ("read", "upload", "check", "decide", "elsewhere")
CLOSED = (403, 403, 403, 403, 403)
SCOPES = {
    **each("api:schema", GET=(IN, IN, IN, IN, IN)),
    **each("api:no-such-route", GET=(404, 404, 404, 404, 404), POST=(404, 404, 404, 404, 404)),
    **each("api:reviews", GET=(IN, 403, 403, IN, IN), POST=(403, 403, 403, IN, 404)),
    **each("api:approvals api:repositories", GET=(IN, 403, 403, IN, IN)),
    **each("api:review api:changes api:approval api:reports api:repository", GET=(IN, 403, 403, IN, 404)),
    **each("api:teams api:team api:members", GET=(IN, 403, 403, IN, 403)),
    **each("api:audit-commits", GET=(IN, 403, IN, IN, 404)),
    **each("api:deep-review", GET=(IN, 403, 403, IN, 404), POST=(403, 403, 403, IN, 404)),
    **each("api:findings", GET=(IN, 403, 403, IN, 404)),
    **each("api:hand-over", POST=(403, 403, 403, IN, 404)),
    **each("api:sarif", POST=(403, IN, 403, 403, 404)),
    **each("api:decisions api:assignee api:sign api:override api:settle-finding", POST=(403, 403, 403, IN, 404)),
    **each("api:review-commit api:explain-commit", POST=(403, 403, 403, IN, 404)),
    **each("api:withdraw-review api:retry api:restore api:reopen api:dismiss", POST=(403, 403, 403, IN, 404)),
    **each("metrics api:audit-entries api:audit-merges api:audit-export api:audit-proof", GET=(IN, 403, 403, IN, 403)),
    **each("api:audit-receipt api:audit-checkpoint api:audit-key api:audit-consistency", GET=(IN, 403, 403, IN, 403)),
}


def routes(patterns=None, namespace=""):
    """Name -> the names of its parameters."""
    found = {}
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            if pattern.namespace != "admin":
                found |= routes(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else namespace)
        else:
            found[f"{namespace}{pattern.name}"] = list(pattern.pattern.regex.groupindex)
    return found


class World:
    def __init__(self, request):
        team, repository, git_repo = map(request.getfixturevalue, ("team", "repository", "git_repo"))
        self.cast = {name: request.getfixturevalue(name) for name in PEOPLE} | {"agent": AgentFactory(team=team)}
        self.tokens = {name: issue_token(holder) for name, holder in self.cast.items()}
        chief = member(team, "senior", "chief")
        User.objects.filter(pk=chief.pk).update(is_admin=True)
        self.tokens |= {scope: issue_token(chief, scope=scope) for scope in TokenScope.values}
        self.tokens["elsewhere"] = issue_token(chief, repository_ids=[repository.pk + 1])
        repository.max_findings = 1
        save_changes(repository)
        sign(self.cast["lead"], drafted(repository, git_repo.open_pull({"posted.py": BUGGY})).approval)
        review = drafted(repository, git_repo.open_pull({"run.py": BUGGY}))
        self.review, self.asked = review, approval_of(team, agent=self.cast["agent"])
        pushed = git_repo.push_to("main", {"pushed.txt": "one\n"})
        catch_up(repository)
        self.parameters = {
            "sha": pushed,
            "review_id": review.pk,
            "thread": review.pk,
            "approval_id": review.approval_id,
            "proposal_id": review.approval.proposals.get().pk,
            "held_id": review.held_back.first().pk,
            "repository_id": repository.pk,
            "lesson_id": add_lesson(actor=self.cast["lead"], repository=repository, text="Be brief.").pk,
            "team_id": team.pk,
            "rule_id": RuleFactory(team=team, action="approve").pk,
            "token_id": self.cast["lead"].tokens.get().pk,
            "finding_id": PostedFinding.objects.get().pk,
            "number": review.pull.number,
            "consultation_id": Consultation.objects.create(
                review=review, asker=self.cast["lead"], question=store_text("Why?")
            ).pk,
            "seq": 0,
            "connection_id": 0,
            "pk": 0,
            "position": 0,
            "form": "csv",
            "channel": "email",
            "user": "viewer",
            **dict.fromkeys(["token", "uidb36", "key", "provider_id"], "unknown"),
        }
        self.sessions = {}
        for name in PEOPLE:
            client = Client()
            client.force_login(self.cast[name])
            self.sessions[name] = client.cookies["sessionid"].value
        checkpoints.sign()

    def url(self, name):
        values = self.parameters | {"id": self.review.pk if name in REVIEW_ROUTES else self.asked.pk}
        path = reverse(name, kwargs={each: values[each] for each in routes()[name]})
        queries = {"api:sarif": f"commit={self.review.head_sha}", "api:audit-commits": "to=main"}
        queries["api:findings"] = f"number={self.review.pull.number}"
        return path + (f"?repository=app&{queries[name]}" if name in queries else "")

    def outcome(self, role, method, url):
        """Whatever the request changes is rolled back, so that each role meets the same world."""
        client, options = Client(), {}
        if url.startswith(("/api/", "/metrics")):
            options = {"headers": {"Authorization": f"Bearer {self.tokens[role]}"} if role in self.tokens else {}}
            if method == "POST":
                options |= {"data": {"repository": "app", "assignee": None}, "content_type": "application/json"}
        elif role in self.sessions:
            client.cookies["sessionid"] = self.sessions[role]
        send = partial(getattr(client, method.lower()), url, **options)
        if "audit/" in url:  # These sign checkpoints, which cannot be undone, and change nothing but the log.
            response = send()
        else:
            with transaction.atomic():
                response = send()
                transaction.set_rollback(True)
        leads_to_sign_in = re.match(r"/(accounts|admin)/login/", response.get("Location", ""))
        if response.status_code == 401 or (leads_to_sign_in and "logout" not in url):
            return SIGN_IN
        assert response.status_code < 500, (role, method, url)
        return response.status_code if response.status_code in (403, 404, 405) else IN


REVIEW_ROUTES = (
    "api:review",
    "api:changes",
    "api:withdraw-review",
    "api:retry",
    "api:deep-review",
    "api:restore",
    "api:sign",
    "api:override",
    "api:hand-over",
    "api:reopen",
    "api:dismiss",
)


@pytest.fixture
def world(request, transactional_db):
    return World(request)


def test_every_route_is_listed():
    assert sorted(routes()) == sorted(ROUTES)


@pytest.mark.slow
def test_each_role_gets_what_is_listed_and_no_other_method_is_open(world):
    wrong = []
    for name, listed in ROUTES.items():
        url = world.url(name)
        takes_tokens = url.startswith(("/api/", "/metrics"))
        for method in ("GET", "POST"):
            for role in ROLES if takes_tokens else ("anonymous", *PEOPLE):
                got = world.outcome(role, method, url)
                if got not in ([listed[method][role]] if method in listed else [405, 403, SIGN_IN]):
                    wrong.append(f"{method} {name} as {role}: {got}")
            if takes_tokens:
                row = tuple(world.outcome(scope, method, url) for scope in LIMITED)
                if row != SCOPES.get(name, {}).get(method, CLOSED) and (method in listed or set(row) - {403, 405}):
                    wrong.append(f"{method} {name} with tokens for {LIMITED}: {row}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.slow
def test_django_admin_is_for_admins_alone(world):
    urls = [reverse("admin:index")]
    for model in django_admin.site._registry:
        listing = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        row = model._default_manager.first()
        urls += [listing, f"{listing}add/", *(f"{listing}{row.pk}/{verb}/" for verb in ("change", "delete") if row)]
    for url in urls:
        assert world.outcome("admin", "GET", url) in (IN, 403), url
        for role in ("anonymous", "senior", "auditor"):
            assert {world.outcome(role, method, url) for method in ("GET", "POST")} <= {403, SIGN_IN}, (role, url)
    assert world.outcome("admin", "GET", urls[0]) == IN
