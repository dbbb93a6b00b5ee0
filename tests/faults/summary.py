"""The figures of one run."""

import os
from collections import Counter
from statistics import median

from tests.faults.judge import recoveries

_FOUND_ON_HOST = """
SELECT count(*) FROM audit_entry
WHERE type IN ('review.posted', 'thread.answer_posted') AND (line::jsonb #>> '{facts,found_on_host}')::boolean
"""


def _counted(items):
    counts = Counter(items)
    return f"{counts.total()} ({', '.join(f'{count} {item}' for item, count in counts.most_common())})"


def _spread(seconds):
    return f"{len(seconds)}, median {median(seconds):.1f} s, longest {max(seconds):.1f} s" if seconds else "none"


def summarise(world, judge, storms, problems):
    pulls = [pull for storm in storms for pull in storm.pulls]
    attempts = [attempt for pull in pulls for attempt in pull.attempts]
    waits = [(storm, seconds, step) for storm in storms for seconds, _, step in recoveries(storm)]
    figures = {
        "Pull requests": _counted(pull.repo.kind for pull in pulls),
        "Gates on Gitea": _counted(world.gates[pull.repo] for pull in pulls if not pull.is_local),
        "Upset by the author": _counted(pull.upset for pull in pulls if pull.upset and (pull.closed or pull.heads[1:])),
        "Rebases of the same change": _counted(
            "carried" if judge.standings(pull)[head].is_carried else "not carried"
            for pull in pulls
            for head in pull.replays
        ),
        "Overrides": sum(len(pull.overridden) for pull in pulls),
        "Merges": _counted(judge.outcomes_read),
        "Reviews": _counted(review.status for pull in pulls for review in judge.reviews[pull.key]),
        "Decisions sent": _counted(attempt.answer for attempt in attempts),
        "Sent again for want of an answer": sum(bool(attempt.unanswered) for attempt in attempts),
        "Races": sum(count > 1 for count in Counter(attempt.approval for attempt in attempts).values()),
        "Comments read from the hosts": judge.comments_read,
        "Answers read from Gitea": judge.answers_read,
        "Verdicts read from Gitea": _counted(judge.verdicts_read),
        "Statuses read from Gitea": judge.statuses_read,
        "Posts settled by the marker": world.stack.sql(_FOUND_ON_HOST)[0][0],
        "Faults": _counted(fault.kind for storm in storms for fault in storm.faults),
        "Steps under way as a storm ended": _spread(
            [seconds for storm, seconds, step in waits if step.began < storm.calm]
        ),
        "Steps begun after it": _spread([seconds for storm, seconds, step in waits if step.began >= storm.calm]),
        "All steps, faults included": _spread([step.ended - step.began for pull in pulls for step in pull.steps]),
        "Starts that found no database": len(world.exits) - sum(problem.kind == "crash" for problem in problems),
        "Load average": f"{os.getloadavg()[2]:.1f} over 15 minutes, on {os.cpu_count()} cores",
        "Problems": _counted(problem.kind for problem in problems) if problems else 0,
    }
    return "\n".join(f"{name}: {value}" for name, value in figures.items())
