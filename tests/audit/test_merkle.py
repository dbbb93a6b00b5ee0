import json
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviews.audit import merkle

VECTORS = Path(__file__).parents[3] / "shared" / "data" / "merkle"


def vectors(name):
    if not VECTORS.exists():
        pytest.skip("The RFC 6962 vectors are not in ../shared.")
    cases = [json.loads(line) for line in (VECTORS / name).read_text().splitlines()]
    assert len(cases) == 98
    return [case | {"proof": [b64decode(one) for one in case["proof"] or ()]} for case in cases]


def test_inclusion_proofs_are_judged_as_the_published_vectors_say():
    for case in vectors("inclusion.jsonl"):
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        assert merkle.proves_inclusion(leaf, case["leafIdx"], case["treeSize"], case["proof"], root) != case["wantErr"]


def test_consistency_proofs_are_judged_as_the_published_vectors_say():
    for case in vectors("consistency.jsonl"):
        roots = b64decode(case["root1"]), b64decode(case["root2"])
        assert merkle.proves_consistency(case["size1"], case["size2"], case["proof"], *roots) != case["wantErr"], case


def naive_root(entries):
    if len(entries) < 2:
        return sha256(b"\x00" + entries[0] if entries else b"").digest()
    split = 1
    while split * 2 < len(entries):
        split *= 2
    return sha256(b"\x01" + naive_root(entries[:split]) + naive_root(entries[split:])).digest()


@given(st.lists(st.binary(max_size=4), max_size=80))
def test_the_streamed_root_is_that_of_the_recursive_definition(entries):
    assert merkle.root_of(map(merkle.leaf_hash, entries)) == naive_root(entries)


@given(st.integers(1, 200), st.data())
def test_proofs_hold_against_a_naive_tree_and_are_short(size, data):
    entries = [b"%d" % number for number in range(size)]
    index, root = data.draw(st.integers(0, size - 1)), naive_root(entries)
    included = [naive_root(entries[a:b]) for a, b in merkle.inclusion_spans(index, size)]
    grown = [naive_root(entries[a:b]) for a, b in merkle.consistency_spans(index + 1, size)]
    assert merkle.proves_inclusion(merkle.leaf_hash(entries[index]), index, size, included, root)
    assert not merkle.proves_inclusion(merkle.leaf_hash(b"other"), index, size, included, root)
    assert merkle.proves_consistency(index + 1, size, grown, naive_root(entries[: index + 1]), root)
    assert not merkle.proves_consistency(index + 1, size, grown, naive_root([b"other"]), root)
    assert max(len(included), len(grown)) <= size.bit_length() + 1
