"""Ask an employee's manager for leave. Code checks the dates and the balance, before asking and again afterwards."""

from argparse import ArgumentTypeError
from datetime import date, datetime, timedelta
from typing import TypedDict

from countersign_client import Action
from harness import Example
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

example = Example("leave-request", __doc__, "leave (thread PRIMARY KEY, employee, first, last, days)")

MANAGERS = {"engineer": "lead", "designer": "senior"}
ALLOWANCE = 25
TODAY = datetime.now().astimezone().date()
TAKEN = "(SELECT total(days) FROM leave WHERE employee = ?1)"
OVERLAPS = "EXISTS (SELECT 1 FROM leave WHERE employee = ?1 AND first <= ?3 AND last >= ?2)"


class Leave(TypedDict, total=False):
    employee: str
    first: str
    last: str
    days: int
    signed_by: str
    problem: str
    reply: str


def problem_with(leave: Leave) -> str | None:
    [(taken, overlaps)] = example.sql(f"SELECT {TAKEN}, {OVERLAPS}", leave["employee"], leave["first"], leave["last"])
    if leave["days"] > ALLOWANCE - taken:
        return f"It takes {leave['days']} working days and the balance is {ALLOWANCE - taken:g}."
    return "It overlaps leave that is booked already." if overlaps else None


def check(leave: Leave) -> Leave:
    first, last = date.fromisoformat(leave["first"]), date.fromisoformat(leave["last"])
    if not TODAY <= first <= last <= TODAY + timedelta(days=730):
        return {"reply": "Not asked. Leave starts today or later, ends no earlier than it starts, and within 2 years."}
    days = sum((first + timedelta(n)).weekday() < 5 for n in range((last - first).days + 1))
    problem = problem_with({**leave, "days": days}) if days else "It holds no working day."
    return {"reply": f"Not asked. {problem}"} if problem else {"days": days}


def ask_manager(leave: Leave) -> Leave:
    answer = interrupt(leave)
    if answer["type"] == "approve":
        return {"signed_by": answer["by"]}
    return {"reply": f"Not booked. {answer.get('message', 'The manager said no.')}"}


def book(leave: Leave, config: RunnableConfig) -> Leave:
    # Other leave may have been booked during the wait. One statement checks and books, so two cannot both slip in.
    thread = config["configurable"]["thread_id"]
    example.sql(
        f"INSERT OR IGNORE INTO leave SELECT ?5, ?1, ?2, ?3, ?4 WHERE {TAKEN} + ?4 <= {ALLOWANCE} AND NOT {OVERLAPS}",
        *(leave["employee"], leave["first"], leave["last"], leave["days"], thread),
    )
    if example.sql("SELECT 1 FROM leave WHERE thread = ?", thread):
        return {"reply": f"Booked {leave['days']} working days from {leave['first']}, signed by {leave['signed_by']}."}
    problem = f"Approved, but not booked. {problem_with(leave)}"
    return {"problem": problem, "reply": problem}


builder = StateGraph(Leave).add_node(check).add_node(ask_manager).add_node(book).add_edge(START, "check")
builder.add_conditional_edges("check", lambda leave: END if "reply" in leave else "ask_manager")
builder.add_conditional_edges("ask_manager", lambda leave: END if "reply" in leave else "book")


def day(text: str) -> str:
    try:
        year, month, number = text.strip().replace("/", "-").replace(".", "-").split("-")
        if len(year) == 4:
            return date(int(year), int(month), int(number)).isoformat()
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a date with the year first, such as {TODAY}")


def next_free_week(employee: str) -> tuple[str, str]:
    [(booked_until,)] = example.sql("SELECT max(last) FROM leave WHERE employee = ?", employee)
    after = max(TODAY, date.fromisoformat(booked_until)) if booked_until else TODAY
    monday = after + timedelta(7 - after.weekday())
    return monday.isoformat(), (monday + timedelta(4)).isoformat()


def request(employee: str, days: list[str]) -> Leave:
    if len(days) > 2:
        example.parser.error("give the first and the last day, and no more")
    first, last = (days[0], days[-1]) if days else next_free_week(employee)
    return {"employee": employee, "first": first, "last": last}


if __name__ == "__main__":
    example.parser.add_argument("days", nargs="*", type=day, help="the first and last day; default: the next free week")
    example.parser.add_argument("--employee", type=str.lower, choices=MANAGERS, default="engineer")
    example.run(
        builder.compile(example.checkpointer()),
        start=lambda given: request(given.employee, given.days),
        reply=lambda leave: leave["reply"],
        title=lambda leave: f"Leave for the {leave['employee']}",
        assignee=lambda leave: MANAGERS[leave["employee"]],
        to_action=lambda leave: Action("book_leave", leave, "The dates and the balance have been checked."),
        to_resume=lambda decision, decided_by: {**decision, "by": decided_by},
        failure_in=lambda leave: leave.get("problem"),
    )
