"""What a script is given and gives back, and the usual scripts."""

import json
import re
from dataclasses import dataclass, field, replace

from agent.contract import COMMENT_TOOL, FINISH_TOOL, QUESTION_TOOL
from agent.llm.prompts import PASS_TASKS

OUTPUT_TOKENS = 10


@dataclass(frozen=True)
class Call:
    name: str
    args: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    # An HTTP status, or "safety", "blocked", "malformed", "cut_off" or "drop". Or, halfway through a stream:
    # "broken" (the connection drops), "unfinished" (the stream ends), "overloaded" (an error arrives) or "stalled".
    fault: str | int | None = None
    delay: float = 0
    headers: dict = field(default_factory=dict)
    input_tokens: int | None = None  # Unless given, those of the conversation.
    cached_tokens: int = 0  # Among the input tokens. Ollama reports none.
    cache_write_tokens: int = 0  # Among them too. Only OpenAI and Anthropic report any.


@dataclass(frozen=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str


@dataclass(frozen=True)
class Conversation:
    provider: str
    messages: list[Message]
    body: dict
    headers: dict
    client_port: int
    tokens: int  # About what a real server would count.
    path: str = ""
    must_call: bool = False  # Whether the request forces a tool call. A script may disobey, as some servers do.

    def said_by(self, role):
        return [message.text for message in self.messages if message.role == role]

    @property
    def text(self):
        return "\n".join(message.text for message in self.messages)

    @property
    def turn(self):
        """How many replies the model has given."""
        return len(self.said_by("assistant"))

    @property
    def pass_name(self):
        """Which pass this is. Empty for the first look."""
        note = "".join(self.said_by("user")[1:2])
        return next((name for name, task in PASS_TASKS.items() if task in note), "")

    @property
    def sent_back(self):
        """Whether the last thing said is a lead's note on drafts sent back."""
        return self.turn > 0 and self.messages[-1].role == "user" and not self.pass_name

    @property
    def can_finish(self):
        """Whether it is offered the tool. It is not when asked for advice, nor by the first release."""
        return f'"{FINISH_TOOL}"' in json.dumps(self.body["tools"])

    @property
    def added_lines(self):
        """Path -> [(number, text)], for each file of the diff in the opening message."""
        blocks = re.split(r"(?m)^### (.+) \((?:added|modified|deleted|renamed|copied).*\)$", self.said_by("user")[0])
        return {
            path: [(int(number), text) for number, text in re.findall(r"(?m)^(\d+) \+(.*)$", block)]
            for path, block in zip(blocks[1::2], blocks[2::2], strict=True)
        }


def comment(body, **args):
    return Call(COMMENT_TOOL, {"body": body, **args})


def question(text):
    return Call(QUESTION_TOOL, {"question": text})


def finish(account=""):
    return Call(FINISH_TOOL, {"account": account} if account else {})


def calls(*made):
    return Reply(calls=made)


def done(talk):
    return calls(finish()) if talk.can_finish else Reply("Done.")


def turns(*replies):
    """A script that gives these replies in order, and then finishes. It finds nothing in a later pass."""
    return lambda talk: replies[talk.turn] if talk.turn < len(replies) and not talk.pass_name else done(talk)


def slowly(script, seconds):
    return lambda talk: replace(script(talk), delay=seconds)


def comment_on_each_file(talk):
    """Comments on the first added line of each file, and drafts again whatever is sent back."""
    if talk.sent_back:
        places = re.findall(r"(?m)^Draft on (.+):(\d+):$", talk.messages[-1].text)
        redrafts = len(talk.said_by("user")) - 1
        drafts = [comment(f"Redraft {redrafts} for {path}.", path=path, line=int(n)) for path, n in places]
    elif talk.turn == 0:
        firsts = {path: lines[0][0] for path, lines in talk.added_lines.items() if lines}
        drafts = [comment(f"Please check this change to {path}.", path=path, line=n) for path, n in firsts.items()]
    else:
        drafts = []
    return calls(*drafts) if drafts else done(talk)


def halves(text):
    """A text as a stream delivers it."""
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def event(data, name=""):
    """One server-sent event."""
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


class Refused(Exception):
    """The vendor would answer 400. Its arguments are the message, and perhaps the parameter at fault."""


def require(condition, *refusal):
    if not condition:
        raise Refused(*refusal)
