from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from unittest.mock import patch

import django
import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from reviews.audit import checkpoints, live, log, origin
from reviews.audit.events import Event
from reviews.audit.models import Entry, Text
from reviews.audit.origin import Actor
from reviews.audit.privileges import weaknesses
from reviews.audit.texts import store_text, store_texts
from tests.audit.helpers import logged, write

pytestmark = pytest.mark.django_db


def verify():
    return live.verify(checkpoints.sign(), None, None, lambda *_: None)


def test_an_entry_says_who_what_when_where_and_how_it_went():
    with origin.acting("api", "192.0.2.1"):
        origin.identify(Actor("Léa", "senior", 7))
        log.record(Event.DECISION_REFUSED, outcome="refused", about=log.About(team="payments", pull=3), code="stale")
        log.record(Event.APPROVAL_EXPIRED, actor=None)
    first, second = logged()
    assert first.data | {"time": ""} == {
        **{"seq": 0, "time": "", "type": "approval.decision_refused", "outcome": "refused", "actor": "Léa"},
        **{"actor_id": 7, "role": "senior", "channel": "api", "address": "192.0.2.1", "team": "payments", "pull": 3},
        **{"facts": {"code": "stale"}, "prev": None},
    }
    assert second.data["actor"] is None
    assert second.data["prev"] == sha256(b"\x00" + first.line.encode()).hexdigest()


@pytest.mark.django_db(transaction=True)
def test_twenty_writers_with_some_rolling_back_make_one_sequence():
    def writer(number):
        for attempt in range(4):
            with suppress(ZeroDivisionError), transaction.atomic():
                log.record(Event.SIGNED_IN, writer=number, share=1)
                1 / (attempt % 2)
        checkpoints.sign()
        connection.close()

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(writer, range(20)))
    assert [entry.seq for entry in logged()] == list(range(40))
    assert verify().entries == 40


@pytest.mark.parametrize("inner", [log.atomic, transaction.atomic])
def test_entries_wait_for_the_end_of_the_block_and_an_inner_rollback_drops_its_own(inner):
    with log.atomic():
        log.record(Event.SIGNED_IN)
        with suppress(ValueError), inner():
            log.record(Event.SIGN_IN_FAILED)
            raise ValueError
        with inner():
            log.record(Event.SIGNED_OUT)
        assert not logged()
    assert [entry.type for entry in logged()] == [Event.SIGNED_IN, Event.SIGNED_OUT]


def test_djangos_private_list_of_commit_hooks_was_checked_for_this_version():
    assert django.VERSION[:2] == (5, 2), (
        "log.atomic reads connection.run_on_commit. See that Django still keeps (savepoints, hook, robust) there "
        "and still drops a rolled-back savepoint's hooks, then raise this version."
    )
    with transaction.atomic():
        transaction.on_commit(print)
        assert connection.run_on_commit[-1][1:] == (print, False)


@pytest.mark.django_db(transaction=True)
def test_a_commit_hook_can_record():
    with log.atomic():
        transaction.on_commit(lambda: log.record(Event.SIGNED_OUT))
        log.record(Event.SIGNED_IN)
    assert [entry.type for entry in logged()] == [Event.SIGNED_IN, Event.SIGNED_OUT]


def test_any_number_of_entries_take_two_round_trips(django_assert_num_queries):
    with django_assert_num_queries(2 + 2):  # And a savepoint, set and released.
        write(30)


def test_one_microsecond_or_a_clock_set_back_leaves_the_order_to_the_sequence():
    now = timezone.now()
    with patch("django.utils.timezone.now", side_effect=[now, now, now - timedelta(hours=1)]):
        write(3)
    assert [(entry.facts["number"], entry.time) for entry in logged()] == [(0, now), (1, now), (2, now)]
    assert [entry.data.get("clock") for entry in logged()] == [None, None, (now - timedelta(hours=1)).isoformat()]


def test_text_is_bound_by_a_salted_hash_and_stays_out_of_the_entry():
    one, same = store_texts(["a private remark"] * 2)
    log.record(Event.REVIEW_FAILED, deep=[{"error": one}])
    assert one.pk != same.pk
    assert one.pk == sha256(one.salt + b"a private remark").hexdigest()
    assert logged()[0].facts == {"deep": [{"error": one.pk}]}
    assert "private" not in logged()[0].line + logged()[0].words


@pytest.mark.parametrize(
    "odd",
    [
        "nul \x00",
        "half \ud83d",
        'it\'s a \\ "b"\n\u2028',
        "İß ǅ ½ 日本語 😀 é",
        " ".join(f"w{n}" for n in range(25_000)),
    ],
    ids=["nul", "surrogate", "quotes", "scripts", "long"],
)
def test_odd_text_is_logged_and_verifies(odd):
    log.record(Event.SIGN_IN_FAILED, actor=Actor(odd), username=odd, detail=store_text(odd))
    assert logged()[0].facts["username"] == odd
    assert verify().texts == 1


@pytest.mark.parametrize("table", ["entry", "mention", "node", "checkpoint", "text"])
def test_the_database_refuses_to_change_the_log(table):
    write(16)
    log.record(Event.REVIEW_FAILED, error=store_text("text"))
    checkpoints.sign()
    change = {"node": "level = 9", "checkpoint": "size = 0", "text": "content = 'other'"}.get(table, "seq = seq")
    for statement in (
        f"UPDATE audit_{table} SET {change}",
        f"DELETE FROM audit_{table}",
        f"TRUNCATE audit_{table} CASCADE",
    ):
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            connection.cursor().execute(statement)


def test_querysets_are_refused_too():
    write(1)
    for change in (lambda: Entry.objects.update(actor="other"), Entry.objects.all().delete):
        with pytest.raises(IntegrityError), transaction.atomic():
            change()


def test_a_text_can_be_erased_and_never_refilled():
    store_text("secret")
    Text.objects.update(salt=None, content=None, words=None)
    assert (Text.objects.get().erased, Text.objects.get().body) == (True, "[erased]")
    with pytest.raises(IntegrityError), transaction.atomic():
        Text.objects.update(content="other")


def test_the_system_check_warns_of_a_powerful_role_and_of_a_trigger_switched_off():
    assert [warning.id for warning in weaknesses()] == ["audit.W001"]
    with connection.cursor() as cursor:
        cursor.execute("CREATE ROLE modest; GRANT SELECT, INSERT ON audit_entry TO modest; SET LOCAL ROLE modest")
        assert weaknesses() == []
        cursor.execute("RESET ROLE; ALTER TABLE audit_entry DISABLE TRIGGER append_only; SET LOCAL ROLE modest")
        assert [warning.id for warning in weaknesses()] == ["audit.W002"]


@pytest.mark.parametrize(
    ("proxies", "header", "address"),
    [
        (0, "192.0.2.9", "127.0.0.1"),
        (1, "192.0.2.9, 192.0.2.1", "192.0.2.1"),
        (1, "<b>", "127.0.0.1"),
        (2, "", "127.0.0.1"),
    ],
)
def test_a_forwarded_address_counts_only_from_a_trusted_proxy(rf, settings, proxies, header, address):
    settings.TRUSTED_PROXY_COUNT = proxies
    assert origin.client_address(rf.get("/", headers={"X-Forwarded-For": header})) == address
