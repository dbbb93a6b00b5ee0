import random

from hypothesis import given, settings
from hypothesis import strategies as st

from reviews.audit.erased import Erased, Fingerprint

# "a", "q" and "Q" have the same hint, so most places where a hint fits are no match.
letters = st.sampled_from("aqQé🎉\n")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text(letters, min_size=6, max_size=8), min_size=1, max_size=3), st.data())
def test_exactly_the_characters_of_the_secrets_go(secrets, data):
    text = "".join(data.draw(st.lists(st.sampled_from(secrets) | st.text(letters, max_size=7), max_size=6)))
    places = ((at, len(secret)) for secret in secrets for at in range(len(text)) if text.startswith(secret, at))
    covered = {index for at, length in places for index in range(at, at + length)}
    cleaned = Erased.of(map(Fingerprint.of, secrets)).removed_from(text, "#")
    assert cleaned.replace("#", "") == "".join(each for at, each in enumerate(text) if at not in covered)
    assert ("#" in cleaned) == bool(covered)


def test_hashes_are_tried_at_few_places_however_many_secrets_there_are(monkeypatch):
    chance = random.Random(0)
    secrets = [f"ghp_{chance.randbytes(18).hex()}" for _ in range(200)]
    text, tried, is_of = f"ghp_{chance.randbytes(100_000).hex()} {secrets[7]}", [], Fingerprint.is_of
    monkeypatch.setattr(Fingerprint, "is_of", lambda *given: tried.append(1) or is_of(*given))
    assert Erased.of(map(Fingerprint.of, secrets)).removed_from(text).endswith(" [erased]")
    assert len(tried) < len(text) / 20
