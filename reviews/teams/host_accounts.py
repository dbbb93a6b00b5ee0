"""A person's account on a code host, and the form in which logins are compared."""

import re
import unicodedata
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class HostAccount:
    """A person's account on one host."""

    host: str
    id: str  # Empty if the host has no account with a typed login.
    login: str
    email: str = ""
    linked_as: str = ""  # Its login when it was linked, folded. Someone else may have that one by now.
    is_picked: bool = True  # By an admin. Otherwise it was looked up for a typed login, and goes when that does.

    def __str__(self) -> str:
        return f"{self.login} on {urlsplit(self.host).netloc.removeprefix('api.')}"

    @property
    def logins(self) -> set[str]:
        return {self.linked_as, fold_login(self.login)}


def fold_login(login: str) -> str:
    """The form in which logins and addresses are compared. SQL's `lower` folds otherwise, as with ß."""
    return unicodedata.normalize("NFKC", login).casefold()


def logins_in(typed: str) -> set[str]:
    return {fold_login(login.strip().removeprefix("@")) for login in re.split("[,;]", typed)} - {""}
