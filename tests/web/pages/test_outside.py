import html
import re
from urllib.parse import urlencode

import pytest

from reviews.approvals.models import Decision
from reviews.approvals.opening import Draft
from reviews.approvals.state import proposal_states
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.outside.reports import store_report
from tests.support.factories import AgentFactory, RuleFactory, approval_of, refund
from tests.support.pipeline import edit, sign
from tests.web.scenes import ids, submit


@pytest.fixture
def client(client, lead):
    client.force_login(lead)
    return client


def with_value(team, value, **fields):
    return approval_of(team, Draft("act", "shop", {"value": value}, ["approve", "edit", "reject"], **fields))


def page_of(client, approval):
    return " ".join(client.get(approval.get_absolute_url()).text.split())


@pytest.mark.parametrize(
    ("before", "typed", "after"),
    [
        (100, " 80 ", 80),
        (100, "80.0", 80),
        (100, "80.5", 80.5),
        (100, "9007199254740993", 9007199254740993),
        (1.5, "2", 2.0),
        ("007", "008", "008"),
        ("a\nb", "a\r\nc", "a\nc"),
        ("a\r\nb", "a\r\nb", "a\r\nb"),
        (True, "false", False),
        (None, '"x"', "x"),
        ([1], '[1, {"a": null}]', [1, {"a": None}]),
    ],
)
def test_an_edited_argument_keeps_its_json_type(client, team, before, typed, after):
    approval = with_value(team, before)
    assert submit(client, approval, {"choice": "edit", "arg_0": typed}).status_code == 302
    signed = proposal_states(approval)[0].final_args["value"]
    assert (signed, type(signed)) == (after, type(after))


@pytest.mark.parametrize(
    ("before", "typed"), [(1, "1,200"), (1, ""), (1, "NaN"), (1, "1e999"), ([], "[NaN]"), ([], "[1,"), ([], "[" * 9999)]
)
def test_an_unreadable_argument_is_named_and_shown_again(client, team, before, typed):
    response = submit(client, with_value(team, before), {"choice": "edit", "arg_0": typed})
    card = response.context["form"].cards[0]
    assert (response.status_code, card.error[:5], card.arguments[0].text) == (400, "value", typed)
    assert not Decision.objects.exists()


def test_an_edit_is_checked_against_the_tools_schema(client, team):
    approval = with_value(team, 5, schema={"properties": {"value": {"maximum": 9}}})
    assert "greater than the maximum of 9" in submit(client, approval, {"choice": "edit", "arg_0": "10"}).text


def test_a_tool_with_very_many_arguments_is_edited_as_one_field(client, team):
    approval = approval_of(team, Draft("act", "shop", {f"a{n}": n for n in range(1500)}, ["approve", "edit"]))
    [field] = client.get(approval.get_absolute_url()).context["form"].cards[0].arguments
    assert submit(client, approval, {"choice": "edit", "arg": field.text.replace(": 0,", ": 7,")}).status_code == 302
    assert proposal_states(approval)[0].final_args["a0"] == 7


def test_only_the_allowed_choices_are_offered_and_none_is_chosen(client, team):
    page = page_of(client, approval_of(team, refund(allowed_decisions=["approve", "reject"], note="It broke.")))
    assert 'value="approve"' in page and "It broke." in page and "The requester will read this" in page
    assert 'value="edit"' not in page and " checked>" not in page.partition("<dialog")[0]


def test_fields_of_options_that_were_not_chosen_are_ignored(client, team):
    approval = approval_of(team)
    submit(client, approval, {"choice": "approve", "message": "No.", "reason": "nit", "arg_1": "1"})
    decision = Decision.objects.get()
    assert (decision.type, decision.message, proposal_states(approval)[0].final_args["amount"]) == (
        "approve",
        None,
        100,
    )


@pytest.mark.parametrize(("who", "status"), [("viewer", 403), ("auditor", 403), ("admin", 403), ("outsider", 404)])
def test_only_an_owner_decides_and_each_refusal_is_logged(client, request, team, who, status):
    approval = approval_of(team)
    client.force_login(request.getfixturevalue(who))
    assert 'id="decide"' not in page_of(client, approval)
    assert submit(client, approval, "approve").status_code == status
    assert not Decision.objects.exists()
    assert Entry.objects.filter(type=Event.DECISION_REFUSED).count() == 1


def test_a_second_signer_sees_the_rule_the_edit_and_who_made_it(client, team, lead, colead):
    RuleFactory(team=team, name="Four eyes", action="two_people")
    approval = sign(lead, approval_of(team), edit(amount=70))
    assert "it needs another person&#x27;s signature" in page_of(client, approval)
    client.force_login(colead)
    page = page_of(client, approval)
    assert all(words in page for words in ("Four eyes", "1 of 2 signatures", "lead</strong> edited", "<dd>70</dd>"))
    assert submit(client, approval, "approve").status_code == 302
    assert proposal_states(approval)[0].is_signed


def test_a_form_opened_before_an_edit_is_refused(client, team, colead):
    RuleFactory(team=team, action="two_people")
    approval = approval_of(team)
    form = {"digest": approval.digest, f"choice-{ids(approval)[0]}": "approve"}
    sign(colead, approval, edit(amount=70))
    response = client.post(approval.get_absolute_url(), form)
    assert response.status_code == 409 and "changed after you opened it" in response.text
    assert response.context["form"].mine[0].chosen == ""


def test_a_rules_decision_names_the_rule_and_its_senior(client, team, senior):
    RuleFactory(team=team, name="Small", action="approve", switched_on_by=senior)
    assert "Small</a> (version 1) approved this. senior switched it on." in page_of(client, approval_of(team))


def test_only_a_senior_reassigns(client, team, lead, colead, senior):
    approval = approval_of(team)
    url = f"{approval.get_absolute_url()}reassign/"
    assert client.post(url, {"assignee": "colead"}).status_code == 403
    client.force_login(senior)
    assert client.post(url, {"assignee": "colead"}).status_code == 302
    client.force_login(lead)
    assert "This is assigned to colead." in page_of(client, approval)


def test_the_page_updates_when_the_agent_reports(client, team, lead):
    agent = AgentFactory(team=team)
    approval = sign(lead, approval_of(team, agent=agent))
    url = approval.get_absolute_url()
    live = f"{url}live/?seen={client.get(url).context['version']}"
    assert client.get(live).status_code == 204
    store_report(agent=agent, approval_id=approval.pk, outcome="failed", message="The card is <closed>.")
    assert "The card is &lt;closed&gt;." in client.get(live).text


def test_submit_and_next_opens_the_most_urgent_and_then_stays(client, team):
    first, second = approval_of(team), approval_of(team)
    assert submit(client, second, "approve", then="next").url == first.get_absolute_url()
    assert submit(client, first, "approve", then="next").url == first.get_absolute_url()


def as_a_browser_sends(client, approval, typed):
    """Every text area goes with the form, whatever was chosen."""
    url = approval.get_absolute_url()
    areas = re.findall(
        r'<textarea form="decide"[^>]* name="([^"]+)"[^>]*>\n(.*?)</textarea>', client.get(url).text, re.S
    )
    form = {name: html.unescape(text).replace("\n", "\r\n") for name, text in areas}
    body = urlencode(form | typed | {"digest": approval.digest})
    return client.post(url, body, content_type="application/x-www-form-urlencoded")


def test_an_argument_too_long_for_a_form_is_kept_while_the_others_are_edited(client, team):
    args = {"letter": "語" * 300_000, "amount": 5}
    approval = approval_of(team, Draft("act", "shop", args, ["approve", "edit"]))
    [card] = ids(approval)
    assert as_a_browser_sends(client, approval, {f"choice-{card}": "edit", f"arg-{card}-1": "4"}).status_code == 302
    assert proposal_states(approval)[0].final_args == args | {"amount": 4}


@pytest.mark.parametrize("text_arg", ["", "body"])
@pytest.mark.slow
def test_texts_that_are_too_long_only_together_can_be_decided(client, team, text_arg):
    draft = Draft("act", "shop", {"body": "語\n" * 8000, "severity": "nit"}, ["approve", "edit"], text_arg=text_arg)
    approval = approval_of(team, *[draft] * 30)
    assert (
        as_a_browser_sends(client, approval, {f"choice-{card}": "approve" for card in ids(approval)}).status_code == 302
    )


def test_a_second_signer_sees_the_source_of_an_edited_comment(client, team, colead):
    RuleFactory(team=team, action="two_people")
    draft = Draft("act", "shop", {"body": "Fine.", "severity": "nit"}, ["approve", "edit"], text_arg="body")
    approval = sign(colead, approval_of(team, draft), edit(body="[a](https://b.invalid) \u202e\n\n[//]: # (hidden)"))
    shown = re.search(r"<details[^>]* open>.*?<pre>(.*?)</pre>", page_of(client, approval))
    assert shown[1] == "[a](https://b.invalid) {U+202E} [//]: # (hidden)"


def test_the_author_is_not_offered_as_an_assignee(client, team, lead, senior):
    lead.host_login = "octo"
    lead.save()
    client.force_login(senior)
    assert client.get(approval_of(team, contributors=["login:octo"]).get_absolute_url()).context["form"].assignable == [
        "senior"
    ]


def test_a_request_cannot_be_rejected_as_a_nit(client, team):
    reasons = re.findall(r'name="reason-[^"]+" value="(\w+)"', page_of(client, approval_of(team)))
    assert reasons == ["wrong", "duplicate", "out_of_scope", "other"]
