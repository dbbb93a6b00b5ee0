"""`python -m tests.faults.mutant NAME ARGS` is `countersign ARGS` with one guard taken out."""

import sys

from portal.cli import main
from reviews.hosts.gitea.posting import GiteaPosting
from reviews.jobs import locks
from reviews.jobs.locks import try_lock

MUTATIONS = {
    "no-marker-look-up": (GiteaPosting, "find_review", lambda host, pull, marker: None),
    "no-locks": (
        locks,
        "try_lock",
        lambda connection, name: not name.startswith("gates:") or try_lock(connection, name),
    ),
}

if __name__ == "__main__":
    owner, name, replacement = MUTATIONS[sys.argv.pop(1)]
    assert hasattr(owner, name), f"{name} has been renamed, so replacing it would remove nothing."
    setattr(owner, name, replacement)
    main()
