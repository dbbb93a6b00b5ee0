"""A model server on loopback that speaks each provider's wire format, and refuses what its vendor would.

    with ModelServer() as server:                 # Comments on the first added line of each file.
        server.settings("gemini")                 # For `Run.model`.
        server.environment("ollama")              # REVIEW_MODEL and REVIEW_MODEL_URL, for a whole stack.
        server.script = turns(calls(comment("Why?", path="a.py", line=1)), calls(finish()))

A script is a function from a Conversation to a Reply. It needs no state, so it works across restarts and in parallel.
"""

from tests.support.model_server.gemini import SIGNATURE
from tests.support.model_server.scripts import (
    OUTPUT_TOKENS,
    Call,
    Conversation,
    Message,
    Reply,
    calls,
    comment,
    comment_on_each_file,
    done,
    finish,
    question,
    slowly,
    turns,
)
from tests.support.model_server.server import MODEL_NAMES, PROVIDERS, ModelServer

__all__ = [
    "MODEL_NAMES",
    "OUTPUT_TOKENS",
    "PROVIDERS",
    "SIGNATURE",
    "Call",
    "Conversation",
    "Message",
    "ModelServer",
    "Reply",
    "calls",
    "comment",
    "comment_on_each_file",
    "done",
    "finish",
    "question",
    "slowly",
    "turns",
]
