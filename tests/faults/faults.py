"""Everything that goes wrong. Each function returns once its fault is over."""

import re
import threading
import time
from dataclasses import replace

from tests.faults.notes_gate import NOTE_STORED, REF_LOCKED
from tests.faults.world import MARKER, POSTS_WORKERS
from tests.support.wire import Response

KEEPALIVE_SECONDS = 25


def _kill(*names):
    return lambda world, random: world.kill(random.choice(names), down=random.uniform(0, 2))


def _flush_redis(world, random):
    with world.in_hand("redis"):
        world.stack.flush_redis()


def _freeze_redis(world, random):
    with world.in_hand("redis"), world.stack.frozen("redis"):
        time.sleep(random.uniform(2, 8))


def _restart_postgres(world, random):
    with world.in_hand("postgres") as [postgres]:
        postgres.stop()
        time.sleep(random.uniform(0, 2))
        postgres.start()


def _trouble(answer):
    def fault(world, random):
        with world.trouble_lock:
            world.proxy.trouble = lambda request: answer(world.proxy, request)
            time.sleep(random.uniform(2, 6))
            world.proxy.trouble = None

    return fault


def _sickness(answer):
    """Requests wait for as long as it lasts, which is long enough for the product to stop calling the host."""

    def fault(world, random):
        over = threading.Event()
        with world.trouble_lock:
            world.proxy.trouble = lambda request: answer(world.proxy, request, over)
            time.sleep(random.uniform(6, 10))
            world.proxy.trouble = None
            over.set()

    return fault


def _hangs(proxy, request, over):
    """Gitea never sees the request, and the connection is dropped in the end."""
    over.wait()


def _drips(proxy, request, over):
    reply = proxy.as_usual(request)
    return reply and replace(reply, drips_until=over)


def _silence_postgres(world, random):
    """The processes are never told. The server is, when its keepalives would run out on a real network."""
    keepalives = threading.Timer(KEEPALIVE_SECONDS, world.relay.drop, [world.relay.silence()])
    keepalives.daemon = True
    keepalives.start()


def _lost(proxy, request):
    proxy.as_usual(request)


def _slowly(proxy, request):
    reply = proxy.as_usual(request)
    time.sleep(2)
    return reply


AT_ANY_MOMENT = {
    "SIGKILL a posts worker": _kill(*POSTS_WORKERS),
    "SIGKILL the drafts worker": _kill("drafts"),
    "SIGKILL the chores worker": _kill("chores"),
    "SIGKILL the scheduler": _kill("scheduler"),
    "SIGKILL the web server": _kill("web"),
    "SIGKILL Redis": _kill("redis"),
    "flush Redis": _flush_redis,
    "freeze Redis": _freeze_redis,
    "restart PostgreSQL": _restart_postgres,
    "SIGKILL PostgreSQL": _kill("postgres"),
    "open connections to PostgreSQL go silent": _silence_postgres,
    "Gitea hangs": _sickness(_hangs),
    "Gitea's replies drip": _sickness(_drips),
    "Gitea answers 503": _trouble(lambda proxy, request: Response(503)),
    "Gitea answers 429": _trouble(lambda proxy, request: Response(429, headers={"Retry-After": 3})),
    "Gitea's replies are lost": _trouble(_lost),
    "Gitea's replies are slow": _trouble(_slowly),
}


class Post:
    """A request on its way to Gitea. Its sender waits for `answer`, and a fault may go on after that."""

    def __init__(self, proxy, path):
        self._proxy = proxy
        self.arrived, self._answered = threading.Event(), threading.Event()
        self._request = self._reply = None
        proxy.intercept(self._hold, method="POST", path=path)

    def _hold(self, request):
        self._request = request
        self.arrived.set()
        self._answered.wait()
        return self._reply

    @property
    def review_id(self):
        return re.search(MARKER, str(self._request.json))[1]

    def store(self):
        return self._proxy.forward(self._request)

    def answer(self, reply=None):
        """With no reply, the connection is dropped."""
        if not self._answered.is_set():
            self._reply = reply
            self._answered.set()


def _stored_then(reply):
    def fault(world, random, post):
        post.store()
        post.answer(reply)

    return fault


def _stored_after(reply):
    def fault(world, random, post):
        post.answer(reply)
        time.sleep(random.uniform(3, 10))
        post.store()

    return fault


def _killed_before_stored(world, random, post):
    world.kill(*world.workers_on(post.review_id))


def _killed_after_stored(world, random, post):
    post.store()
    world.kill(*world.workers_on(post.review_id))


def _killed_and_stored_late(world, random, post):
    late = threading.Timer(random.uniform(8, 15), post.store)
    late.start()
    world.kill(*world.workers_on(post.review_id))
    late.join()


def _lock_lost(world, random, post):
    """The sender lives on without its locks, and the host is slow enough for another worker to take them."""
    late = threading.Timer(random.uniform(12, 15), lambda: post.answer(post.store()))
    late.start()
    _restart_postgres(world, random)
    late.join()


DURING_A_POST = {
    "a post is refused with 503": lambda world, random, post: post.answer(Response(503)),
    "a post is stored, then 502": _stored_then(Response(502)),
    "a post is stored, then the connection drops": _stored_then(None),
    "a post gets 502 at once, and is stored later": _stored_after(Response(502)),
    "SIGKILL in mid-post, never stored": _killed_before_stored,
    "SIGKILL in mid-post, already stored": _killed_after_stored,
    "SIGKILL in mid-post, stored later": _killed_and_stored_late,
    "restart PostgreSQL in mid-post": _lock_lost,
}


def kill_the_writer(world, gate):
    group = gate.process_group()
    world.kill(*[name for name in POSTS_WORKERS if world.stack.pid(name) == group] or POSTS_WORKERS)


DURING_A_NOTE = {
    "SIGKILL while git has the notes locked": REF_LOCKED,
    "SIGKILL once git has stored the note": NOTE_STORED,
}

DURING_A_DECISION = {
    "SIGKILL the web server in mid-decision": "web",
    "SIGKILL PostgreSQL in mid-decision": "postgres",
}
