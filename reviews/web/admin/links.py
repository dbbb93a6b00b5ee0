"""The page on which an admin links everyone to their account on a code host."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse_lazy

from reviews.audit import log
from reviews.connections import links
from reviews.connections.links import Directory
from reviews.hosts.protocol import HostError, Person
from reviews.teams.access import require_admin
from reviews.teams.host_accounts import HostAccount, fold_login, logins_in
from reviews.teams.models import OWNER_ROLES, User
from reviews.web import stale
from reviews.web.accounts.models import Invitation
from reviews.web.admin.saving import SAVE_LOCK

PAGE_SIZE = 500  # Django reads at most 1,000 fields of a form.
Someone = User | Invitation


@dataclass(frozen=True)
class Row:
    person: Someone
    field: forms.BoundField
    likely_because: str
    is_linked: bool
    unresolved: list[str]


def field_of(person: Someone) -> str:
    return f"{person._meta.model_name}-{person.pk}"


def people_for(directory: Directory) -> list[Someone]:
    """Those who decide for the host's repositories, or are invited to. One invitation stands for its address."""
    users = User.objects.filter(
        is_active=True, memberships__team__in=directory.teams, memberships__role__in=OWNER_ROLES
    )
    invited = Invitation.usable().filter(team__in=directory.teams, role__in=OWNER_ROLES).order_by("email", "-pk")
    return [*users.distinct(), *{each.email.lower(): each for each in invited}.values()]


def holders(host: str) -> dict[str, list[Someone]]:
    """Who has each account of the host, by its id."""
    found = defaultdict(list)
    for rows in (User.objects.filter(is_active=True), Invitation.usable()):
        for person in rows.filter(host_accounts__contains=[{"host": host}]):
            for account in person.accounts_on(host):
                found[account.id].append(person)
    return dict(found)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold_login(name))


def likely_accounts(people: Sequence[Someone], host: str, members: Iterable[Person]) -> dict[str, tuple[Person, str]]:
    """For each field whose person is not linked, the one free member who fits them alone, and why."""
    taken = holders(host)
    typed = {login for person in people for login in person.logins_on(host)}
    free = [each for each in members if each.id not in taken and fold_login(each.login) not in typed]
    left = {field_of(each): each for each in people if not each.is_linked_on(host)}

    def names(person: Someone) -> set[str]:
        return {_plain(name) for name in (person.email.partition("@")[0], getattr(person, "username", ""))}

    found: dict[str, tuple[Person, str]] = {}
    for why, of_member, of_person in (
        ("the address is the same", lambda member: fold_login(member.email), lambda person: person.addresses),
        ("the login is like their name", lambda member: _plain(member.login), names),
        ("the names are alike", lambda member: _plain(member.name), names),
    ):
        by_key, claims = defaultdict(list), defaultdict(list)
        for member in free:
            by_key[of_member(member)].append(member)
        for name, person in left.items():
            fitting = [member for key in of_person(person) - {""} for member in by_key[key]]
            if len(fitting) == 1:
                claims[fitting[0]].append(name)
        matches = {fields[0]: (member, why) for member, fields in claims.items() if len(fields) == 1}
        found |= matches
        left = {name: person for name, person in left.items() if name not in matches}
        free = [member for member in free if member not in claims]
    return found


class LinksForm(forms.Form):
    def __init__(self, data: Any = None, *, directory: Directory, people: Sequence[Someone]) -> None:
        super().__init__(data)
        self.directory, self.people = directory, {field_of(each): each for each in people}
        widget = forms.TextInput({"list": "members", "autocomplete": "off", "autocapitalize": "none"})
        for name, person in self.people.items():
            self.fields[name] = forms.CharField(label=str(person), required=False, max_length=300, widget=widget)
            self.initial[name] = ", ".join(sorted(person.logins_on(directory.host)))
        self.chosen: dict[str, list[HostAccount]] = {}

    def clean(self) -> None:
        for name, person in self.people.items():
            typed = self.cleaned_data.get(name)
            if name in self.data and typed is not None and logins_in(typed) != person.logins_on(self.directory.host):
                try:
                    self.chosen[name] = list(self._accounts(person, logins_in(typed)))
                except ValidationError as error:
                    self.add_error(name, error)

    def _accounts(self, person: Someone, logins: set[str]) -> Iterator[HostAccount]:
        held = {fold_login(each.login): each for each in person.accounts_on(self.directory.host)}
        for login in sorted(logins):
            if login in held:
                yield held[login]
                continue
            try:
                found = self.directory.find(login)
            except HostError as error:
                raise ValidationError(f"“{login}” could not be looked up. {error}") from error
            if found is None:
                raise ValidationError(f"{self.directory.name} has no account “{login}”.")
            yield self.directory.account_of(found, found.login, is_picked=True)

    @log.atomic()
    def save(self, actor: User) -> bool:
        """Stores every link, or none if an account would belong to two people, who could then sign as two."""
        require_admin(actor, "link people")
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [SAVE_LOCK])
        self._refuse_shared(holders(self.directory.host))
        if self.errors:
            return False
        for name, accounts in self.chosen.items():
            shown = self.people[name]
            for person in type(shown).objects.filter(pk=shown.pk).select_for_update(no_key=True):
                links.set_accounts(person, self.directory.host, accounts)
                person.save(update_fields=["host_login", "host_accounts"])
        return True

    def _refuse_shared(self, held: Mapping[str, list[Someone]]) -> None:
        staying = {key: [each for each in people if field_of(each) not in self.chosen] for key, people in held.items()}
        for name, accounts in self.chosen.items():
            person = self.people[name]
            for account in accounts:
                holding = staying.setdefault(account.id, [])
                if other := next((each for each in holding if str(each).lower() != str(person).lower()), None):
                    self.add_error(name, f"“{account.login}” is linked to {other}.")
                holding.append(person)

    def rows(self) -> Iterator[Row]:
        host, members = self.directory.host, self.directory.members
        likely = {} if self.is_bound else likely_accounts(list(self.people.values()), host, members.values())
        for name, (member, _) in likely.items():
            self[name].initial = member.login  # After the snapshot of what is stored, so that saving counts it.
        for name, person in self.people.items():
            unresolved = sorted(person.unresolved_logins(host) - members.keys())
            yield Row(
                person, self[name], likely[name][1] if name in likely else "", person.is_linked_on(host), unresolved
            )


def link_people(request: HttpRequest) -> HttpResponse:
    everywhere = links.directories()
    context = admin.site.each_context(request) | {"title": "Link people", "opts": User._meta, "hosts": everywhere}
    if not everywhere:
        return TemplateResponse(request, "admin/links.html", context)
    directory = next((each for each in everywhere if each.host == request.GET.get("host")), everywhere[0])
    page = Paginator(people_for(directory), PAGE_SIZE).get_page(request.GET.get("page"))
    form = stale.guarded(LinksForm, request.POST or None, directory=directory, people=list(page))
    if form.is_valid() and form.save(cast(User, request.user)):
        count = len(form.chosen)
        changed = "one person" if count == 1 else f"{count} people"
        messages.success(request, f"The links of {changed} are saved." if count else "No link was changed.")
        return redirect(request.get_full_path())
    context |= {"directory": directory, "page": page, "form": form, "rows": list(form.rows())}
    return TemplateResponse(request, "admin/links.html", context | {"members": directory.members.values()})


def members(request: HttpRequest) -> HttpResponse:
    """For a field that offers them. It is a request of its own, so that a slow host holds up no form."""
    found = (member for directory in links.directories() for member in directory.members.values())
    return JsonResponse({"members": [{"login": each.login, "name": each.name} for each in found]})


class LoginInput(forms.TextInput):
    """Offers the members of the connected organisations."""

    def __init__(self) -> None:
        attrs = {"class": "vTextField", "autocomplete": "off", "data-members": reverse_lazy("admin:teams_user_members")}
        super().__init__(attrs)

    class Media:
        js = [forms.Script("js/members.js", type="module")]
