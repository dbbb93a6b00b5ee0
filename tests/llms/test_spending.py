import re
from datetime import timedelta
from decimal import Decimal
from io import StringIO

import pytest
from django.core.management import call_command

from agent.contract import ModelSettings
from agent.llm import clients
from reviews.errors import Refusal
from reviews.jobs.kinds import Kind
from reviews.llms.models import ModelUsage
from reviews.llms.spending import cost_of, money, month_began
from reviews.notices import alerts, announcing
from reviews.replies.consultations import consult_model
from reviews.reviewing.actions import retry_review
from tests.support.model_server import Call, Reply, calls, finish, turns
from tests.support.pipeline import BUGGY, drafted, drafted_after_waits, sign, work


def run(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue()


@pytest.fixture
def priced(model, repository):
    """Each call costs 1: the server counts 10 tokens of output."""
    prices = ("--input-price", "0", "--output-price", "100000")
    for name in ("priced", "spare"):
        run("model", "add", name, "--model", f"openai:{name}", "--url", model.url, *prices)
    run("model", "team", "core", "--model", "priced", "--fallback-model", "spare")


def test_a_cost_needs_both_prices_and_counted_tokens():
    def cost(read=1_000_000, written=1000, **prices):
        model = ModelSettings("m", **{f"{name}_price": Decimal(price) for name, price in prices.items()})
        return cost_of(model, {"input_tokens": read, "cached_tokens": read // 2, "output_tokens": written})

    assert (cost(input=2, output=10), cost(input=2, output=10, cached=1)) == (Decimal("2.01"), Decimal("1.51"))
    assert (cost(input=2), cost(0, 0, input=2, output=10), cost(0, 0, input=0, output=0)) == (None, None, 0)
    assert [money(Decimal(each)) for each in ("0", "1e-6", "0.0123", "1234.5")] == [
        "0.00",
        "<0.0001",
        "0.0123",
        "1,234.50",
    ]


@pytest.mark.parametrize("spec", ["anthropic:claude", "openai:loopback", "azure:loopback"])
def test_a_write_to_the_cache_costs_a_quarter_more_than_other_input(model, repository, git_repo, spec):
    prices = ("--input-price", "4", "--output-price", "0", "--cached-price", "1")
    run("model", "add", "caching", "--model", spec, "--url", model.url, *prices)
    run("model", "team", "core", "--model", "caching")
    model.script = turns(
        Reply(calls=(finish(),), input_tokens=1_000_000, cached_tokens=250_000, cache_write_tokens=500_000)
    )
    drafted(repository, git_repo.open_pull({"a.txt": "a\n"}))
    assert ModelUsage.objects.get().cost == Decimal("1") + Decimal("0.25") + Decimal("2.5")


def test_a_review_stops_calling_the_model_once_the_budget_is_spent(priced, model, repository, git_repo):
    run("model", "team", "core", "--budget", "2")
    model.script = lambda talk: calls(Call("get_ci_status"))
    review = drafted(repository, git_repo.open_pull({"b.py": BUGGY}))
    assert [talk.body["model"] for talk in model.requests] == ["priced", "priced"]
    assert (review.status, review.is_unread) == ("waiting", True)
    assert "has spent 2.00 of its budget of 2.00" in review.model_gap


def test_a_question_that_meets_an_outage_goes_to_the_fallback(priced, model, repository, git_repo, lead, monkeypatch):
    monkeypatch.setattr(clients, "RETRY_WAITS", (0,))
    review = drafted(repository, git_repo.open_pull({"a.txt": "a\n"}))
    model.script = lambda talk: Reply(fault=503) if talk.body["model"] == "priced" else Reply("It is.")
    asked = consult_model(actor=lead, review_id=review.pk, question="Is it reachable?")
    work()
    asked.refresh_from_db()
    assert (asked.answer.body, asked.model) == ("It is.", "openai:spare")
    assert ModelUsage.objects.get(purpose="question").profile == "spare"


@pytest.mark.slow
def test_insights_shows_money_at_the_prices_of_each_call(priced, model, repository, git_repo, lead, outsider, client):
    def table(by):
        tables = client.get("/insights/spending/").context.get("tables", {})
        return {row["label"]: (row["cells"][0], *row["cells"][3:]) for row in tables.get(by, ())}

    long_files = {f"{name}.txt": f"{name * 99}\n" * 300 for name in "ab"}  # Two parts, each read on its own thread.
    review = drafted(repository, git_repo.open_pull(long_files))
    sign(lead, review.approval)
    work()
    model.script = lambda talk: Reply("It is.")
    consult_model(actor=lead, review_id=review.pk, question="Is it reachable?")
    work()
    paid = len(model.requests)
    run("model", "set", "priced", "--output-price", "999")
    client.force_login(lead)
    assert table("team") == {"core": (f"{paid}.00", "2", f"{paid / 2:.2f}")}
    assert table("purpose")["Leads' questions"] == ("1.00", "0", "–")

    run("model", "team", "core", "--model", "", "--fallback-model", "")
    model.script = lambda talk: Reply("Half a", fault="cut_off")
    assert drafted(repository, git_repo.open_pull({"c.txt": "c\n"})).status == "failed"
    assert table("model")["openai:loopback"] == ("No price", "0", "–")
    assert table("repository") == {"app": (f"At least {paid}.00", "2", f"At least {paid / 2:.2f}")}
    client.force_login(outsider)
    assert table("team") == {}


@pytest.mark.slow
def test_a_budget_warns_and_then_leaves_only_the_analysers(
    priced, model, repository, git_repo, lead, viewer, admin, client, settings, mailoutbox
):
    def told():
        mailoutbox.clear()
        for job in (alerts.announce_budgets, announcing.prune, alerts.announce_budgets):
            job()
        work(Kind.MAIL)
        return sorted((each.subject, each.to[0].partition("@")[0]) for each in mailoutbox)

    def spend(cost, **fields):
        tokens = dict.fromkeys(["input_tokens", "cached_tokens", "output_tokens"], 1)
        ModelUsage.objects.create(team=repository.team, repository=repository, cost=cost, **tokens, **fields)

    settings.MAIL_CONFIGURED = True
    with pytest.raises(Refusal, match="monthly_budget"):
        run("model", "team", "core", "--budget", "-1")
    run("model", "team", "core", "--budget", " 5 ")
    spend(9, purpose="review", created_at=month_began() - timedelta(seconds=1))
    spend(9, purpose="evaluation")
    assert told() == []
    spend(4, purpose="question")
    assert told() == [("Budget nearly spent: core", "admin"), ("Budget nearly spent: core", "lead")]
    assert told() == []

    assert drafted(repository, git_repo.open_pull({"a.txt": "a\n"})).model == "openai:priced"
    assert told() == [("Budget spent: core", "admin"), ("Budget spent: core", "lead")]
    model.requests.clear()
    found, nothing = (drafted(repository, git_repo.open_pull({"b.py": code})) for code in (BUGGY, "b = 1\n"))
    assert (found.status, found.is_unread, nothing.status, model.requests) == ("waiting", True, "failed", [])
    client.force_login(lead)
    for review in (found, nothing):
        assert "of its budget of 5.00" in client.get(review.get_absolute_url()).text
    assert "Spent: analysers only" in client.get("/insights/spending/").text

    run("model", "team", "core", "--budget", "50")
    again = drafted_after_waits(retry_review(actor=lead, review_id=nothing.pk))
    assert (again.status, again.model, again.is_unread) == ("waiting", "openai:priced", False)


def test_two_profiles_of_one_model_are_told_apart(model, repository, git_repo, lead, client, api):
    reviews = {}
    for name, price in (("Hosted", "100000"), ("Own", "0")):
        prices = ("--input-price", "0", "--output-price", price)
        run("model", "add", name, "--model", "openai:same", "--url", model.url, *prices)
        run("model", "team", "core", "--model", name)
        reviews[name] = drafted(repository, git_repo.open_pull({f"{name}.txt": "a\n"}))
    sign(lead, reviews["Hosted"].approval)
    work()

    client.force_login(lead)
    rows = client.get("/insights/spending/").context["tables"]["model"]
    assert [(row["label"], row["cells"][0] == "0.00", row["cells"][3]) for row in rows] == [
        ("Hosted (openai:same)", False, "1"),
        ("Own (openai:same)", True, "0"),
    ]
    for name, review in reviews.items():
        assert f"Model: {name} (openai:same)" in client.get(review.get_absolute_url()).text
        answer = api(lead).get(f"/api/v1/reviews/{review.pk}/").json()
        assert (answer["model"], answer["model_profile"]) == ("openai:same", name)


def test_a_budget_that_cannot_count_a_model_says_so_before_any_call(priced, repository, admin, lead, client):
    def warned():
        pages = []
        for person, page in ((admin, "/admin/"), (lead, "/insights/spending/")):
            client.force_login(person)
            pages.append(re.findall(r"The budget of core does not limit calls to (.*?)\. ", client.get(page).text))
        assert pages[0] == pages[1]
        return pages[0]

    run("model", "team", "core", "--budget", "5")
    assert warned() == []
    assert "does not limit calls to spare" in run("model", "set", "spare", "--output-price", "")
    assert warned() == ["spare"]
    run("model", "team", "core", "--model", "", "--fallback-model", "")
    assert warned() == ["openai:loopback (the environment&#x27;s)"]
    run("model", "team", "core", "--budget", "")
    assert warned() == []
