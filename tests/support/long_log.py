"""Long logs of realistic entries, written far faster than `record` could. For tests and benchmarks."""

import hashlib
import json
import random
import uuid
from datetime import UTC, datetime, timedelta

from reviews.audit import merkle
from reviews.audit.export import text_lines
from reviews.audit.formats import Signer
from reviews.audit.texts import unsaved

WORDS = ["query", "cache", "retry", "timeout", "index", "lock", "thread", "socket", "header", "token", "parser"]
START = datetime(2025, 1, 1, tzinfo=UTC)


def events(count):
    """(fields, texts) for reviews of four entries each, in repositories acme/app-0 to 199 of teams team-0 to 19."""
    chance = random.Random(0)
    for number in range(count):
        step, repository = number % 4, number // 4 * 7 % 200
        texts = []
        if step == 0:
            review, approval, proposal = (str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(3))
            commit, digest = chance.randbytes(20).hex(), chance.randbytes(32).hex()
            draft = unsaved(f"The {' '.join(chance.sample(WORDS, 6))} is never released in case{number}.")
            texts = [draft]
        cited = {"id": proposal, "tool": "post_review_comment", "source": "model", "draft": draft.pk}
        decision = {"proposal": proposal, "type": "approve", "final": draft.pk, "message": None, "reason": ""}
        decision |= {"redraft": False, "details": {"path": f"src/{chance.choice(WORDS)}.py", "line": 12}}
        kind, facts = [
            ("review.requested", {"trigger": "webhook"}),
            ("approval.opened", {"digest": digest, "proposals": [cited]}),
            ("approval.decided", {"digest": digest, "model": "model", "decisions": [cited | decision]}),
            ("review.posted", {"digest": digest, "host_review": str(number)}),
        ][step]
        fields = {
            "type": kind,
            "outcome": "ok",
            "actor": f"lead-{repository % 50}" if step == 2 else None,
            "channel": "page" if step == 2 else "system",
            "team": f"team-{repository % 20}",
            "team_id": 1_000_000 + repository % 20,
            "repository": f"acme/app-{repository}",
            "repository_id": 1_000_000 + repository,
            "pull": number // 800 + 1,
            "review": review,
            "approval": approval,
            "facts": {"commit": commit, **facts},
        }
        yield fields | ({"texts": [draft.pk]} if step in (1, 2) else {}), texts


def write_export(folder, count, *, with_texts=False):
    """What `audit export` would write for such a log. Needs no database."""
    folder.mkdir(parents=True, exist_ok=True)
    tree, previous, cited = merkle.Frontier(), None, []
    with (folder / "entries.jsonl").open("wb") as file:
        for seq, (fields, texts) in enumerate(events(count)):
            time = (START + timedelta(seconds=30 * seq)).isoformat()
            data = {"seq": seq, "time": time, **fields, "prev": previous and previous.hex()}
            line = json.dumps(data, separators=(",", ":")).encode()
            previous = merkle.leaf_hash(line)
            tree.push(previous)
            cited += texts if with_texts else []
            file.write(line + b"\n")
    if with_texts:
        (folder / "texts.jsonl").write_bytes(b"".join(text_lines(cited)))
    signer = Signer(hashlib.sha256(b"a key for made-up logs").digest())
    (folder / "checkpoint").write_bytes(str(signer.sign("example.test/log", count, tree.root())).encode())
    (folder / "key").write_text(f"{signer.key('example.test/log')}\n")
