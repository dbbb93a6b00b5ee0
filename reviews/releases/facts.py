"""What the log says of each row of the record. Verification compares the two."""

from dataclasses import replace
from typing import Any

from reviews.audit.log import About
from reviews.pulls.models import Review
from reviews.releases.models import Closure, LandedCommit, Landing


def about(landing: Landing, review: Review | None = None) -> About:
    return replace(landing.repository.about, pull=landing.number, review=str(review.pk) if review else "")


def commit_facts(commit: LandedCommit) -> dict[str, Any]:
    """Of `commit.recorded`. The entry adds the subject, as a text that can be erased."""
    landing = commit.landing
    is_last = commit.sha == landing.head_sha
    return {
        "id": commit.pk,
        "commit": commit.sha,
        "parent": commit.parent,
        "author": commit.author,
        "committed_at": commit.committed_at,
        "branch": landing.branch,
        "landed_as": landing.head_sha,
        "stood": landing.outcome,
        "exception": landing.is_exception,
        "merge": landing.merge_id,
        "approved_by": landing.approved_by,
        "pushed_by": landing.pushed_by,
        "ci": landing.ci,
        # These can be long, so a push of many commits states them once.
        "contributors": landing.contributors if is_last else None,
        "issues": landing.issues if is_last else None,
        "displaced": landing.displaced if is_last else None,
    }


def closure_facts(closure: Closure) -> dict[str, Any]:
    """Of `exception.explained`, or else `exception.closed`. The entry adds the reason, if there is one."""
    return {
        "commit": closure.landing.head_sha,
        "branch": closure.landing.branch,
        "how": closure.how,
        "closed_by": closure.closed_by,
        "independent": closure.is_independent,
    }
