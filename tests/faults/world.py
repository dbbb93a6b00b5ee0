"""The product as separate processes, with everything around it: two leads, a model, Gitea and local repositories."""

import re
import threading
import time
from collections import defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, cycle

import psycopg

from reviews.jobs.locks import _key as lock_key
from tests.faults.notes_gate import path_with_gates
from tests.support.flaky_proxy import FlakyProxy
from tests.support.git_repo import LocalForge
from tests.support.gitea import shared_gitea
from tests.support.model_server import ModelServer, comment_on_each_file, slowly
from tests.support.relay import Relay
from tests.support.stack import Part, SplitStack

POSTS_WORKERS = ("posts", "posts-2")
LEADS = ("lead", "senior")  # As they are called on Gitea too.
GATES = ("findings", "sign-off")  # Of the Gitea repositories, in turn.
MARKER = r"countersign-([0-9a-f-]{36})"
MODEL_SECONDS = 0.3
WEBHOOK_SECRET = "a secret for webhooks"

Review = namedtuple(
    "Review",
    "id head status error approval approval_status ended_at gate_written gate_due is_merge_recorded answers",
)
_REVIEWS = """
SELECT repository.name, pull.head_ref,
       review.id::text, review.head_sha, review.status, review.error, approval.id::text, approval.status,
       review.ended_at,
       job.id IS NULL OR coalesce(job.due_at >= gate.unsure_until AND job.delays = 0, false), job.id IS NOT NULL,
       EXISTS (SELECT FROM pulls_merge WHERE pull_id = pull.id), coalesce(answers.statuses, '{}')
FROM pulls_review review
JOIN pulls_pullrequest pull ON pull.id = review.pull_id
JOIN pulls_repository repository ON repository.id = pull.repository_id
LEFT JOIN pulls_gate gate ON gate.pull_id = pull.id
LEFT JOIN jobs_job job ON job.kind = 'gate' AND job.subject = pull.id::text
LEFT JOIN approvals_approval approval ON approval.id = review.approval_id
LEFT JOIN (
    SELECT review_id, jsonb_object_agg(coalesce(answer.approval_id::text, ''), answer.status) AS statuses
    FROM pulls_answer answer JOIN pulls_postedfinding finding ON finding.id = answer.finding_id GROUP BY review_id
) answers ON answers.review_id = review.id
WHERE NOT review.is_after_the_fact
ORDER BY review.created_at
"""
_LOCK_HOLDERS = """
SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = %s
"""


class Proxy(FlakyProxy):
    """While `trouble` is set, `trouble(request)` answers every request."""

    trouble = None

    def respond(self, request):
        return (self.trouble or self.as_usual)(request)

    def as_usual(self, request):
        return super().respond(request)


class NamedPart(Part):
    """PostgreSQL can say which locks are this process's."""

    def __init__(self, stack, name, *args, env=None):
        super().__init__(stack, name, *args)
        self.env = {"PGAPPNAME": name, **(env or {})}

    def spawn(self, command, *, env, **options):
        super().spawn(command, env=env | self.env, **options)


class World(ExitStack):
    def __init__(self, directory, *, gitea_repos=1, local_repos=1, env=None, relayed=False):
        super().__init__()
        self.closing = threading.Event()
        self.exits = []  # Of processes that nobody killed: the name, and the end of the log.
        self.trouble_lock = threading.Lock()
        self._reviews, self._read_at = {}, 0
        self._in_hand = defaultdict(threading.Lock)
        try:
            self._build(directory, gitea_repos, local_repos, env or {}, relayed)
        except BaseException:
            self.close()
            raise

    def _build(self, directory, gitea_repos, local_repos, env, relayed):
        model = self.enter_context(ModelServer(slowly(comment_on_each_file, MODEL_SECONDS), record=False))
        self.hosted = [shared_gitea().create_repo() for _ in range(gitea_repos)]
        self.gates = dict(zip(self.hosted, cycle(GATES)))
        self.local = [LocalForge(directory / "repositories").create_repo() for _ in range(local_repos)]
        self.proxy = self.enter_context(Proxy(shared_gitea().url)) if gitea_repos else None
        env = {**model.environment(), "PATH": path_with_gates(directory / "gates"), **env}
        self.stack = SplitStack(directory / "stack", env=env)
        self.stack.parts |= {name: NamedPart(self.stack, name, "worker", "posts") for name in POSTS_WORKERS}
        self.arrange()
        if relayed:
            self.relay = self.enter_context(Relay(self.stack.env["DATABASE_URL"]))
            self.stack.env["DATABASE_URL"] = self.relay.route(self.stack.env["DATABASE_URL"])
        self.callback(self.stack.close)
        self.stack.start()
        self.leads = {}
        first, *others = [*self.local, *self.hosted]
        self._connect(first)  # Which creates the team.
        with ThreadPoolExecutor() as pool:
            list(chain(pool.map(self._connect, others), pool.map(self._add_lead, LEADS)))
        for job in (self._watch, self._supervise):
            thread = threading.Thread(target=self._repeat, args=[job], daemon=True)
            thread.start()
            self.callback(thread.join)
        self.callback(self.closing.set)

    def arrange(self):
        """A subclass changes the stack's parts here, before they start."""

    def _add_lead(self, name):
        role = "senior" if name == "senior" else "approver"
        self.leads[name] = self.stack.add_user(name, "--team", "web", "--role", role, "--host-login", name)

    def _connect(self, repo):
        add = (
            "repo",
            "add",
            repo.url,
            "--team",
            "web",
            "--name",
            repo.name,
            "--gate",
            self.gates.get(repo, "findings"),
        )
        if repo.kind == "git":
            self.stack.run(*add)
            return
        repo.allow_statuses()
        secrets = {"HOST_TOKEN": repo.token, "WEBHOOK_SECRET": WEBHOOK_SECRET}
        said = self.stack.run(*add, "--host", "gitea", "--api-url", self.proxy.route(repo.api_url), env=secrets).stdout
        repo.add_webhook(re.search(r"http://\S+/webhooks/\d+/", said)[0], WEBHOOK_SECRET)

    def _repeat(self, job):
        while not self.closing.wait(0.2):
            job()

    def _watch(self):
        """One query for everyone who waits, so that watching does not load the product."""
        with suppress(psycopg.OperationalError):
            began = time.monotonic()
            self._reviews, self._read_at = self.read_reviews(), began

    def look_again(self):
        """Waits until `reviews_of` shows all that is stored by now."""
        now = time.monotonic()
        while self._read_at < now and not self.closing.wait(0.1):
            pass

    def read_reviews(self):
        reviews = defaultdict(list)
        for repository, branch, *columns in self.stack.sql(_REVIEWS):
            reviews[repository, branch].append(Review(*columns))
        return reviews

    def reviews_of(self, pull):
        """Oldest first, as of a moment ago."""
        return self._reviews.get(pull.key, [])

    def _supervise(self):
        """As systemd would. A process that starts while PostgreSQL is away says so and exits."""
        for name, part in self.stack.parts.items():
            if isinstance(part, Part) and self._in_hand[name].acquire(blocking=False):
                try:
                    if not part.running:
                        self.exits.append((name, part.log.read_text(errors="replace")[-1500:]))
                        part.start()
                finally:
                    self._in_hand[name].release()

    @contextmanager
    def in_hand(self, *names):
        """These parts, which no other fault touches meanwhile."""
        with ExitStack() as held:
            for name in sorted(names):
                held.enter_context(self._in_hand[name])
            yield [self.stack.parts[name] for name in names]

    def workers_on(self, review_id):
        """The posts worker that holds the review's lock, or all of them when PostgreSQL cannot tell."""
        with suppress(psycopg.OperationalError):
            holders = {name for [name] in self.stack.sql(_LOCK_HOLDERS, lock_key(f"review:{review_id}"))}
            return holders.intersection(POSTS_WORKERS) or POSTS_WORKERS
        return POSTS_WORKERS

    def kill(self, *names, down=0.0):
        """SIGKILL, and a new start after `down` seconds."""
        with self.in_hand(*names) as parts:
            for part in parts:
                part.kill()
            time.sleep(down)
            for part in parts:
                part.start()
