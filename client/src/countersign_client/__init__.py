"""Sends a LangGraph agent's pauses to a Countersign portal, and resumes it with what people decided."""

from countersign_client.desk import Countersign
from countersign_client.errors import (
    AlreadyWaiting,
    CannotResume,
    CountersignError,
    NotWaiting,
    Refused,
    Unreachable,
)
from countersign_client.shapes import Action, Approval, Decision, Outcome

__all__ = [
    "Action",
    "AlreadyWaiting",
    "Approval",
    "CannotResume",
    "Countersign",
    "CountersignError",
    "Decision",
    "NotWaiting",
    "Outcome",
    "Refused",
    "Unreachable",
]
