"""Which of a revision's files have code owners, and which of those owners have yet to approve."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from reviews.audit.watch import as_of
from reviews.hosts.codeowners import Claim, CodeOwners, TooSlow
from reviews.pulls.contributors import why_barred
from reviews.pulls.models import PullRequest, Revision
from reviews.repositories.settings import Settings
from reviews.teams.host_accounts import fold_login
from reviews.teams.models import OWNER_ROLES, Membership, Team, User
from reviews.text import listed

MAX_CLAIMS_NAMED = 3


def owned_files(file: CodeOwners, paths: Iterable[str]) -> list[dict[str, Any]]:
    """For `Revision.owned`: each claim, or why they are not known."""
    try:
        return [{"gap": file.gap}] if file.gap else [asdict(claim) for claim in file.claims(paths)]
    except TooSlow as error:
        return [{"gap": str(error)}]


def missing_owners(
    pull: PullRequest, revision: Revision, approver_ids: Collection[int], moment: datetime | None = None
) -> str:
    """Says whose approval is missing for which files. Empty if nobody's is."""
    if gap := next((each["gap"] for each in revision.owned if "gap" in each), ""):
        return f"CODEOWNERS could not be read in full, so only a senior's override can let this merge. {gap}"
    if revision.unlisted_files and (revision.owned or _has_owners_file(pull)):
        return (
            "The host did not list every changed file, so not all owners are known. "
            "Split the change, or ask a senior to override the gate."
        )
    claims = [Claim(**each) for each in revision.owned]
    names = sorted({name for claim in claims for name in claim.owners})
    named = approvers_named(names, pull.repository.team_id, pull.repository.api_url, moment)
    unmet = []
    for claim in claims:
        people = list(dict.fromkeys(user for name in claim.owners for user in named[name]))
        if sum(user.pk in approver_ids for user in people) < claim.needed:
            unmet.append((claim, people))
    sentences = [_what_is_missing(pull, claim, people, approver_ids) for claim, people in unmet[:MAX_CLAIMS_NAMED]]
    if more := unmet[MAX_CLAIMS_NAMED:]:
        files = sorted({path for claim, _ in more for path in claim.paths})
        sentences.append(f"Owners must also approve {listed(files)}.")
    return " ".join(sentences)


def _has_owners_file(pull: PullRequest) -> bool:
    files = Settings.stored(pull.repository).default
    return bool(files and files.owners_path)


def _what_is_missing(pull: PullRequest, claim: Claim, people: Sequence[User], approver_ids: Collection[int]) -> str:
    files, owners = listed(claim.paths), listed(claim.owners, "or")
    lacking = claim.needed - sum(user.pk in approver_ids for user in people)
    others = [user for user in people if user.pk not in approver_ids]
    able = [user.username for user in others if not why_barred(pull, user)]
    if len(able) >= lacking:
        who = listed(able, "or") if lacking == 1 else f"{lacking} of {listed(able)}"
        return f"An owner's approval of {files} is needed from {who}."
    if barred := [user.username for user in others if user.username not in able]:
        return (
            f"No {'further ' if able else ''}owner can approve {files}, because {listed(barred)} contributed. "
            "Add another owner to CODEOWNERS on the base branch, or ask a senior to override the gate."
        )
    return (
        f"{'Too few approvers' if people else 'No approver'} of {pull.repository.team} can sign for {owners} as "
        f"owner of {files}. Ask an admin to add and link one, or a senior to override the gate."
    )


def approvers_named(
    names: Sequence[str], team_id: int, host: str, moment: datetime | None = None
) -> dict[str, list[User]]:
    """For each owner, the team's approvers and seniors whom it means, now or at a past moment.

    The host is not asked who is in a group. `@org/payments` means those who are also in a team here called Payments.
    """
    if not names:
        return {}
    people: dict[str, dict[User, None]] = defaultdict(dict)
    for member in _of_deciders_as_of(team_id, moment) if moment else _of_deciders(team_id):
        user = member.user
        for key in (*(f"@{login}" for login in user.logins_on(host)), *user.addresses, _group(member.team.name)):
            people[key][user] = None
    return {name: list(people[_group(name) if "/" in name else fold_login(name)]) for name in names}


def _of_deciders(team_id: int) -> Iterable[Membership]:
    """Every membership, in any team, of those who can decide for this one."""
    deciders = Membership.objects.filter(team=team_id, role__in=OWNER_ROLES, user__is_active=True)
    return Membership.objects.filter(user__in=deciders.values("user")).select_related("user", "team")


def _of_deciders_as_of(team_id: int, moment: datetime) -> Iterator[Membership]:
    members = as_of(Membership.objects.all(), moment)
    deciders = {each.user_id for each in members if each.team_id == team_id and each.role in OWNER_ROLES}
    users = {each.pk: each for each in as_of(User.objects.filter(pk__in=deciders), moment) if each.is_active}
    teams = {each.pk: each for each in as_of(Team.objects.all(), moment)}
    for each in members:
        if each.user_id in deciders and each.user_id in users:
            yield Membership(user=users[each.user_id], team=teams[each.team_id])


def _group(name: str) -> str:
    return "/" + re.sub(r"[\W_]+", "-", fold_login(name.rpartition("/")[2])).strip("-")
