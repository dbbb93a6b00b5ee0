"""Keys, checkpoints and receipts, in the C2SP formats signed-note, tlog-checkpoint and tlog-proof."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from reviews.audit import merkle

ED25519 = b"\x01"
LONGEST_LINE = 32 * 2**20  # Bytes, in an export.
DASH = "\u2014"
RECEIPT_HEADER = "c2sp.org/tlog-proof@v1"
_NUMBER = re.compile("0|[1-9][0-9]{0,18}")


class Unproven(Exception):
    """The evidence does not hold. The message says why, and `seq` is the first bad entry when that can be told."""

    def __init__(self, message: str, seq: int | None = None) -> None:
        super().__init__(message)
        self.seq = seq


class Foreign(Unproven):
    """The key, checkpoint or pins that were given do not go with this log. It may be the wrong file, or an old one."""


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def _from_base64(text: str, what: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise Unproven(f"{what} is not valid base64.") from None


def _lines(text: str) -> list[str]:
    """Undoes what editors and mail do to a text. None of these formats has a use for blank lines or edge spaces."""
    return [line.strip() for line in text.lstrip("\ufeff").splitlines() if line.strip()]


@dataclass(frozen=True)
class VerifierKey:
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        parts = "".join(_lines(text)).split("+", 2)
        if len(parts) != 3:
            raise Unproven("The key should read NAME+ID+KEY, as the audit page shows it.")
        material = _from_base64(parts[2], "The key's last part")
        if len(material) != 33 or material[:1] != ED25519:
            raise Unproven("The key is not an Ed25519 verifier key.")
        key = cls(parts[0], material[1:])
        if key.id.hex() != parts[1].lower():
            raise Unproven("The key's id does not go with its name and key: part of it was mistyped.")
        return key

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(ED25519 + self.public)}"

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + ED25519 + self.public).digest()[:4]

    def named(self, name: str) -> "VerifierKey":
        return replace(self, name=name)

    def signed(self, note: "Note") -> bool:
        for name, signature in note.signatures:
            if name == self.name == note.origin and signature[:4] == self.id:
                try:
                    Ed25519PublicKey.from_public_bytes(self.public).verify(signature[4:], note.body.encode())
                except InvalidSignature:
                    return False
                return True
        return False


@dataclass(frozen=True)
class Note:
    """A checkpoint: under this origin, the first `size` entries have this root."""

    origin: str
    size: int
    root: bytes
    extensions: tuple[str, ...] = ()
    signatures: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Note":
        lines = _lines(text)
        body = [line for line in lines if not line.startswith(DASH)]
        signatures = [line.split() for line in lines[len(body) :]]
        if len(body) < 3 or not _NUMBER.fullmatch(body[1]):
            raise Unproven("This is not a checkpoint: it should begin with an origin, a size and a root, a line each.")
        if not signatures or any(len(parts) != 3 or parts[0] != DASH for parts in signatures):
            raise Unproven(f"The checkpoint should end with a signature line that begins with {DASH}. Is it UTF-8?")
        return cls(
            body[0],
            int(body[1]),
            _from_base64(body[2], "The checkpoint's root"),
            tuple(body[3:]),
            tuple((name, _from_base64(signature, "The checkpoint's signature")) for _, name, signature in signatures),
        )

    @property
    def body(self) -> str:
        return "".join(f"{line}\n" for line in (self.origin, self.size, to_base64(self.root), *self.extensions))

    def __str__(self) -> str:
        return self.body + "\n" + "".join(f"{DASH} {name} {to_base64(data)}\n" for name, data in self.signatures)


class Signer:
    def __init__(self, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)

    def key(self, origin: str) -> VerifierKey:
        return VerifierKey(origin, self._private.public_key().public_bytes_raw())

    def signature(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def sign(self, origin: str, size: int, root: bytes) -> Note:
        note = Note(origin, size, root)
        return replace(note, signatures=((origin, self.key(origin).id + self.signature(note.body.encode())),))


@dataclass(frozen=True)
class Receipt:
    entry: bytes
    index: int
    proof: Sequence[bytes]
    note: Note

    @classmethod
    def parse(cls, text: str) -> "Receipt":
        lines = _lines(text)
        if lines[:1] != [RECEIPT_HEADER]:
            raise Unproven(f"This is not a receipt: its first line should be {RECEIPT_HEADER}.")
        found = re.match(r"extra (\S+)\nindex ([0-9]{1,19})\n((?:\S{43}=\n)*)(.*)", "\n".join(lines[1:]), re.DOTALL)
        if not found:
            raise Unproven("The receipt should go on with a line 'extra', which holds the entry, and a line 'index'.")
        entry, index, proof, note = found.groups()
        hashes = [_from_base64(line, "A hash in the receipt") for line in proof.split()]
        return cls(_from_base64(entry, "The receipt's entry"), int(index), hashes, Note.parse(note))

    def __str__(self) -> str:
        head = [RECEIPT_HEADER, f"extra {to_base64(self.entry)}", f"index {self.index}", *map(to_base64, self.proof)]
        return "\n".join(head) + f"\n\n{self.note}"

    def check(self, key: VerifierKey) -> None:
        if not key.named(self.note.origin).signed(self.note):
            raise Unproven("The receipt's checkpoint was not signed with this key.")
        leaf = merkle.leaf_hash(self.entry)
        if not merkle.proves_inclusion(leaf, self.index, self.note.size, self.proof, self.note.root):
            raise Unproven(f"The receipt's entry is not entry {self.index} of the signed log.", self.index)
