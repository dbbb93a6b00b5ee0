"""Asks witnesses to cosign a checkpoint, by the C2SP protocol tlog-witness."""

import re
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from reviews.audit import checkpoints
from reviews.audit.cosignatures import Cosignature, Witness
from reviews.audit.formats import Note, Unproven, to_base64
from reviews.deadlines import deadline

MAX_SECONDS = 5
LONGEST_ANSWER = 64 * 1024
ROUNDS = 3
REFUSALS = {
    400: "It took the request for a malformed one.",
    401: "It wants a password that it was not given.",
    403: "It does not trust this log's key. Give its operator the key.",
    404: "It does not know this log. Give its operator the key, and check its URL.",
}


@dataclass(frozen=True)
class Down:
    reason: str


@dataclass(frozen=True)
class Refused:
    reason: str  # The same for as long as the cause is, so that it is logged once.
    contradicts: bool = False  # The witness holds a checkpoint that this log does not extend.


Answer = Cosignature | Down | Refused


def add_checkpoint(note: Note, sizes: Mapping[Witness, int]) -> dict[Witness, Answer]:
    """Asks the witnesses at once, given the size that each last cosigned.

    One that has meanwhile cosigned a later checkpoint is left out of the answers.
    """
    answers: dict[Witness, Answer] = {}
    asking = {witness: size if size <= note.size else 0 for witness, size in sizes.items()}
    for _ in range(ROUNDS):
        bodies = {witness: _body(note, old) for witness, old in asking.items()}
        with ThreadPoolExecutor(max(len(bodies), 1)) as threads:
            calls = {witness: threads.submit(_post, witness, body) for witness, body in bodies.items()}
        for witness, call in calls.items():
            answer = _read(call, witness, note, asking.pop(witness))
            if not isinstance(answer, int):
                answers[witness] = answer
            elif answer <= note.size:
                asking[witness] = answer
            elif answer > checkpoints.covering(0).size:
                answers[witness] = _contradicted(answer)
    return answers | dict.fromkeys(asking, Down("It named another size each time that it was asked."))


def _body(note: Note, old: int) -> str:
    proof = checkpoints.consistency_proof(old, note.size) if old else []
    return "\n".join([f"old {old}", *map(to_base64, proof), "", str(note)])


def _post(witness: Witness, body: str) -> tuple[int, str]:
    url, headers = f"{witness.url}/add-checkpoint", {"Accept-Encoding": "identity"}
    with deadline(MAX_SECONDS), httpx.stream("POST", url, content=body, headers=headers, timeout=None) as response:
        content = b""
        for chunk in response.iter_raw():
            content += chunk
            if len(content) > LONGEST_ANSWER:
                return response.status_code, ""
        return response.status_code, content.decode(errors="replace")


def _read(call: Future[tuple[int, str]], witness: Witness, note: Note, old: int) -> Answer | int:
    """Returns the witness's answer, or the size that it wants a proof from."""
    try:
        status, text = call.result()
    except TimeoutError:
        return Down("It did not answer in time.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        return Down(f"It could not be reached ({type(error).__name__}).")
    if status == 200:
        try:
            return witness.key.require(Note.parse(f"{note}{text}"))
        except Unproven:
            return Refused("Its answer held no valid cosignature. Check its key and its URL.")
    if status == 409 and re.fullmatch(r"[0-9]{1,19}\s*", text) and int(text) != old:
        return int(text)
    if status == 422 or (
        status == 409 and old == note.size
    ):  # A 409 for the size that was sent means another root at that size.
        return _contradicted(old)
    return Refused(REFUSALS[status]) if status in REFUSALS else Down(f"It answered {status}.")


def _contradicted(size: int) -> Refused:
    reason = f"It cosigned a checkpoint of {size} entries, and the log no longer begins with them."
    return Refused(f"{reason} History was rewritten or lost.", contradicts=True)
