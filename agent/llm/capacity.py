"""How much a model is given to read, and how much it may write."""

from dataclasses import dataclass

from agent.contract import ModelSettings

OLLAMA_CONTEXT_TOKENS = 32_768  # Its own default is a few thousand, past which it drops the prompt's start unannounced.
SMALLEST_CONTEXT = 16_384
CHARS_PER_TOKEN = 3
_INSTRUCTION_CHARS = 13_728  # Set aside for the system message and the tools.


@dataclass(frozen=True)
class Capacity:
    part_chars: int  # Of diff, in one conversation.
    reading_chars: int  # Of tool results, in one conversation.
    output_tokens: int  # In one reply, thinking included.


_GEMINI = Capacity(48_000, 400_000, 32_768)
_OTHERS = Capacity(48_000, 240_000, 16_384)


def capacity_of(settings: ModelSettings) -> Capacity:
    """A conversation must also fit the fallback, which may have to carry it on."""
    own = _own_capacity(settings)
    spare = _own_capacity(settings.fallback) if settings.fallback else own
    return Capacity(
        min(own.part_chars, spare.part_chars), min(own.reading_chars, spare.reading_chars), own.output_tokens
    )


def _own_capacity(settings: ModelSettings) -> Capacity:
    """A quarter of the context is for the reply. The diff gets a third of what the instructions leave."""
    provider = settings.provider
    most = _GEMINI if provider in ("gemini", "vertex") else _OTHERS
    context = settings.context_tokens or (OLLAMA_CONTEXT_TOKENS if provider == "ollama" else None)
    if context is None:
        return most
    context = max(context, SMALLEST_CONTEXT)
    output = min(most.output_tokens, context // 4)
    room = (context - output) * CHARS_PER_TOKEN - _INSTRUCTION_CHARS
    part = min(most.part_chars, room // 3)
    return Capacity(part, min(most.reading_chars, room - part), output)
