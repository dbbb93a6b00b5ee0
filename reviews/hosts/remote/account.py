"""Our own account on a host, known by its id so that renaming it changes nothing."""

import re
import time
from collections.abc import Callable

from reviews.hosts.remote.replies import Record

GRACE_SECONDS = 60  # For a post that was in flight when the account changed, and for the host's clock.


def retired(account: str, successor: str) -> str:
    """What to store in front of the successor, so that the account's posts until now are still recognised."""
    is_same = account.rpartition("#")[2] == successor.rpartition("#")[2]
    return "" if is_same or "#" not in account else f"{account}@{int(time.time()) + GRACE_SECONDS} "


class Account:
    def __init__(self, stored: str, look_up: Callable[[], Record]) -> None:
        known = stored.rpartition("#")[2]
        self._id = int(known) if "#" in stored and known.isdecimal() else None
        self._former = {int(former): int(until) for former, until in re.findall(r"#(\d+)@(\d+) ", stored)}
        self._look_up = look_up

    def identify(self) -> str:
        """Asks the host who we are. The answer, such as `review-bot#42`, is what the portal stores."""
        user = self._look_up()
        self._id = user.number("id")
        return f"{user.text('login', '') or user.text('username')}#{self._id}"

    @property
    def id(self) -> int:
        if self._id is None:
            self._id = self._look_up().number("id")
        return self._id

    @property
    def has_former(self) -> bool:
        return bool(self._former)

    def wrote(self, post: Record, author: str = "user") -> bool:
        """A former account may be a person's, so what it has written since it was ours does not count."""
        if (writer := post.number(f"{author}.id", 0)) == self.id:
            return True
        written_at = writer in self._former and (post.time("created_at") or post.time("submitted_at"))
        return written_at.timestamp() <= self._former[writer] if written_at else False

    def is_named_by(self, entry: Record) -> bool:
        return entry.number("user.id", 0) == self.id

    def was_named_by(self, entry: Record) -> bool:
        return entry.number("user.id", 0) in self._former
