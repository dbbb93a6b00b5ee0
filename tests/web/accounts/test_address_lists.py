from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviews.errors import Invalid
from reviews.web.accounts.address_lists import MAX_CHARS, read_addresses
from tests.support.caps import capped

A, B = "a@example.invalid", "o'b+x@example.invalid"
BOSS = "boss@example.invalid"


def test_every_way_to_paste_two_addresses_gives_those_two():
    for pasted in (
        *(f"{A}{between}{B}" for between in (",", "; ", "\r\n\r\n", "\r", "\t", " ", "\xa0", " | ", "，", " and ")),
        f'To: "Doe, A" <{A}>, "old@example.invalid" <{B}>,',
        f"Doe, A <{A}>; O'B, Name <{B}>;",
        f"'{A}' <{A}<mailto:{A}>>; B [mailto:{B}]",
        f"A Doe\n <{A}>, B ({B}).",
        f'\ufeffName;E-mail\n"Doe, A";"{A}"\n;\nB\t\u202a{B}\u202c\tSales',
        f"- {A}\n2. ‘{B}’\n• {A.upper()}",
        f'"{A}","{B}"',
        f"Roe, Rick (Sales, EMEA) <{A}>; Doe, Jane, Jr. [Ops; Senior] <{B}>",
        f"Roe, Rick (Senior, Sales, EMEA) <{A}>\nDoe ({BOSS}) <{B}>",
        f'Staff list\n\nName,Email,Manager email\n"Roe, Rick",{A},{BOSS}\nJane Doe,{B},',
        f'Name,Email,Street\n"Rick\nRoe",{A},\nJane,{B},"1 High Street\nLeeds"',
        f"Manager\tAddress\tWork_Email\n{BOSS}\t1 High Street\t{A}\n{BOSS}\t\t{B}",
    ):
        assert read_addresses(pasted) == [A, B], pasted


@pytest.mark.parametrize(
    ("pasted", "problem"),
    [
        (f"{A}\nb@example", "Line 2: “b@example” is not"),
        (f"{A}\nB Doe", "Line 2: “B Doe” is not"),
        (f"{A}, c, {B}", "Line 1 .* correct or remove “c”"),
        (f"{A}, b.example.invalid", "“b.example.invalid” is not"),
        (f"{A}{B}", "is not an email address"),
        (f"{A},Viewer", "one list for each role"),
        (" ,\n", "no email address"),
        (" ".join(f"{number}{A}" for number in range(501)), "more than 500"),
        (f"Rick Roe, {A}, {BOSS}", f"Line 1 looks like a table's row with both “{A}” and “{BOSS}”"),
        (f"Rick {A} {BOSS}\nJane {B} {BOSS}", "Line 1 .* not clear whom to invite"),
        (f"{A}\t{BOSS}\n{B}\tother.{BOSS}", "Line 1 .* not clear whom to invite"),
        (f"Email 1,Email 2\n{A},{BOSS}", "Line 2 .* not clear whom to invite"),
        (f"Name,Manager,Email\nRoe, Rick,{BOSS},{A}", "Line 2 .* not clear whom to invite"),
        (f"Name,Email,Manager\nRick,,{BOSS}", "Line 2 has nothing under “Email”"),
        (f"Email,Role\n{A},Senior", "one list for each role"),
    ],
    ids=range(15),
)
def test_what_may_be_a_mistake_is_refused_with_its_line(pasted, problem):
    with pytest.raises(Invalid, match=problem):
        read_addresses(pasted)


NAMES = st.sampled_from(["", "Rick", "Roe, Rick", '"Roe; R."', "Roe, R. (Sales, EMEA)", "Zoë O'Neil [HR, UK]", "李 明"])


@given(st.lists(st.tuples(NAMES, st.sampled_from([", ", ";", "\n", ",\r\n"])), min_size=1, max_size=8))
def test_named_addresses_are_read_whatever_parts_them(people):
    pasted = "".join(f"{name} <{number}{A}>{between}" for number, (name, between) in enumerate(people))
    assert read_addresses(pasted) == [f"{number}{A}" for number in range(len(people))]


MARKS = [*"<>()[]\"'“”,;|@. \t\n\r\0\\\\a", A, B, "Email", "\u0301\u0316", "\ufdfa"]


@given(st.lists(st.sampled_from(MARKS), min_size=1, max_size=12).map("".join), st.sampled_from([1, 1, 1, MAX_CHARS]))
def test_any_text_gives_addresses_that_it_holds_or_a_refusal(piece, times):
    pasted = (piece * times)[:MAX_CHARS]
    with capped(seconds=5, megabytes=100), suppress(Invalid):
        assert all("@" in address and address.partition("@")[0] in pasted for address in read_addresses(pasted))
