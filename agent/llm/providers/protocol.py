"""What an adapter is given, and what it gives back."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Tools = Sequence[Mapping[str, Any]]  # Each has a name, a description and the JSON schema of its parameters.


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    args: Any  # Anything but a dict is malformed.
    result: str = ""


@dataclass(frozen=True)
class Turn:
    """A message of the conversation. The model's own carries its calls, each with its result."""

    role: Literal["user", "assistant"]
    text: str
    calls: Sequence[Call] = ()
    replay: Any = None  # As the adapter gave it. None if another model took this turn.


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    end: str = ""  # Why it stopped, in the vendor's word.
    blocked: str = ""  # Why the prompt was refused, if it was.
    input_tokens: int = 0  # Cached ones included.
    cached_tokens: int = 0
    output_tokens: int = 0  # Thinking included.
    replay: Any = None  # Plain data that the server wants back with this turn.


# Takes the system message, the turns, and whether the reply must call a tool.
Chat = Callable[[str, Sequence[Turn], bool], Reply]


def arguments_from(written: object) -> Any:
    """A call's arguments. Most servers send JSON text, and some send nothing for a tool that takes none."""
    if written is None or written == "":
        return {}
    try:
        return json.loads(written, strict=False) if isinstance(written, str) else written
    except (ValueError, RecursionError):
        return written
